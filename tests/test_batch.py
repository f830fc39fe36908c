"""`batch`: from what an instructor downloads to what they upload."""

import os
import signal
import subprocess
import zipfile

import psutil
import pytest
from handed_in import folder, zipped
from support import (
    GRADER,
    ROOT,
    TRUST,
    all_gone,
    grader,
    read_csv,
    read_json,
    refusal,
    sample,
    solution,
    verdicts,
    wait_until,
    write,
)

RIGHT, TILED = solution("02"), sample("02", "wrong-kv-tiled-a")
FILE = "attention_numpy.py"
WORKSHEET = """\
Идентификатор;Полное имя;Статус;Оценка;Максимальная оценка;Последнее изменение (оценка);Отзыв
Участник 7;Студент А;Отправлено;;20,00;-;
Участник 8;Студент А;Отправлено;;20,00;-;- хорошо
Участник 9;Студент В;Нет ответа;3,00;20,00;-;
"""


def test_canvas(batch, tmp_path):
    files = {
        f"studenta_4711_98765_{FILE}": RIGHT,
        "studenta_LATE_4712_98766_attention_numpy-1.py": TILED,
        "studenta_LATE_4712_98767_notes.pdf": "",
        "studentb_4713_text.html": "",
    }
    rows = batch(zipped(tmp_path / "in.zip", files), "--assignment", "Lab 2")
    assert [(row["id"], row["late"], row["verdict"]) for row in rows] == [
        ("4711", "", "pass"),
        ("4712", "late", "fail"),
        ("4713", "", "missing"),
    ]
    batch(tmp_path / "in.zip")  # a rerun keeps the title
    upload = read_csv(tmp_path / "out/canvas.csv")
    assert list(upload[0]) == ["Student", "ID", "Section", "Lab 2"]
    marks = [(row["ID"], row["Lab 2"]) for row in upload]
    assert marks == [("", "100"), ("4711", "100%"), ("4712", rows[1]["score"] + "%")]


def test_moodle_in_another_language(batch, tmp_path):
    files = {
        f"Студент А_7_assignsubmission_file/{FILE}": RIGHT,
        f"Студент А_8_assignsubmission_file_{FILE}": TILED,
    }
    worksheet = write(tmp_path / "worksheet.csv", WORKSHEET.encode("utf-8-sig"))
    rows = batch(zipped(tmp_path / "in.zip", files), "--worksheet", worksheet)
    expected = read_csv(worksheet, ";")
    expected[0]["Оценка"] = "20,00"
    expected[1]["Оценка"] = f"{int(rows[1]['score']) / 5:.2f}".replace(".", ",")
    expected[0]["Отзыв"] = "Score: 100/100."
    assert read_csv(tmp_path / "out/moodle.csv", ";") == expected
    with zipfile.ZipFile(tmp_path / "out/moodle-feedback.zip") as feedback:
        names = [f"Студент А_{id}_assignsubmission_file_feedback.html" for id in (7, 8)]
        assert feedback.namelist() == names
        assert feedback.read(names[1]) == (tmp_path / "out" / rows[1]["feedback"]).read_bytes()

    files = dict.fromkeys([*files, f"Группа 1_9_assignsubmission_file/{FILE}"], RIGHT)
    batch(zipped(tmp_path / "in.zip", files))  # a regrade, and a team whose id is someone else's
    expected[1]["Оценка"] = "20,00"
    assert read_csv(tmp_path / "out/moodle.csv", ";") == expected
    assert "no row of that id and name: Группа 1." in batch.printed


def test_a_worksheet_without_one_maximum_is_refused(tmp_path):
    text = "Identifier,Full name,Grade,Maximum Grade\nParticipant 1,A,,10\nParticipant 2,B,,\n"
    options = ("--out", tmp_path / "out", "--worksheet", write(tmp_path / "sheet.csv", text))
    assert "maximum grade" in refusal(grader("batch", "02", tmp_path / "in", *options))


def test_the_seed_is_secret_and_kept_and_a_rerun_grades_only_changes(batch, grade, tmp_path):
    source = folder(tmp_path / "in", {"a.py": RIGHT, "b.py": TILED})
    batch(source, seed=())
    seed = read_json(tmp_path / "out/batch.json")["seed"]
    assert seed > 10**6 and f"SEED={seed}" in (tmp_path / "out/feedback/b.txt").read_text()
    marked, again = read_json(tmp_path / "out/results/b.json"), grade("02", TILED, "--seed", seed)
    assert [row["max_abs"] for row in marked["checks"]] == [
        row["max_abs"] for row in again.rows.values()
    ]
    write(source / "b.py", RIGHT)
    assert verdicts(batch(source, seed=())) == {"a": "pass", "b": "pass"}
    assert f"Graded 1 now; 1 unchanged. Seed {seed}." in batch.printed


@pytest.mark.slow
def test_an_interrupted_run_resumes_and_jobs_do_not_change_the_marks(batch, tmp_path):
    hanging = RIGHT.replace("    return ", "    while True: pass\n    return ")
    source = folder(tmp_path / "in", {"a.py": TILED, "b.py": hanging, "c.py": RIGHT})
    command = [*GRADER, "batch", "02", source, "--out", tmp_path / "out", "--jobs", "2", *TRUST]
    with subprocess.Popen(command, cwd=ROOT, process_group=0) as running:
        wait_until(lambda: len(list(tmp_path.glob("out/results/*.json"))) == 2)  # b holds up no one
        helpers = psutil.Process(running.pid).children(recursive=True)
        os.killpg(running.pid, signal.SIGINT)
    assert running.returncode == 130 and wait_until(lambda: all_gone(helpers), 10)
    first = read_json(tmp_path / "out/results/a.json")
    write(source / "b.py", TILED)
    batch(source, "--jobs", 1, seed=())
    assert "Graded 1 now; 2 unchanged" in batch.printed
    assert read_json(tmp_path / "out/results/b.json")["checks"] == first["checks"]


def test_ctrl_c_while_the_judges_start_prints_nothing(tmp_path):
    source = folder(tmp_path / "in", {"a.py": RIGHT, "b.py": TILED})
    command = [*GRADER, "batch", "02", source, "--out", tmp_path / "out", *TRUST]
    with subprocess.Popen(command, cwd=ROOT, process_group=0, stderr=subprocess.PIPE) as running:
        parent = psutil.Process(running.pid)
        # Beside the workers' server and multiprocessing's tracker, there is a judge.
        wait_until(lambda: any(one.cpu_times().user > 0.03 for one in parent.children()[2:]))
        os.killpg(running.pid, signal.SIGINT)
        assert (running.stderr.read(), running.wait()) == (b"", 130)


@pytest.mark.slow
def test_a_fault_of_ours_leaves_the_score_empty_and_mending_it_regrades(checkout, tmp_path):
    def rows():
        options = ("--out", tmp_path / "out", "--seed", 0, *TRUST)
        assert grader("batch", "02", source, *options, cwd=checkout).returncode == 0
        return [(row["verdict"], row["score"]) for row in read_csv(tmp_path / "out/gradebook.csv")]

    source = folder(tmp_path / "in", {"a.py": RIGHT})
    renderer = checkout / "grader/report/table.py"
    whole = renderer.read_text()
    write(renderer, whole + "\nrender = None\n")
    assert rows() == [("fault", "")]
    write(renderer, whole)
    assert rows() == [("pass", "100")]


def test_what_is_not_its_own_is_never_overwritten(batch, tmp_path):
    source = folder(tmp_path / "in", {"a.py": RIGHT})
    batch(source)
    before = (tmp_path / "out/gradebook.csv").read_bytes()
    assert "module 02" in refusal(grader("batch", "01", source, "--out", tmp_path / "out", *TRUST))
    assert "did not write" in refusal(grader("batch", "02", source, "--out", tmp_path, *TRUST))
    assert "whole zip" in refusal(grader("batch", "02", source / "a.py", "--out", tmp_path / "x"))
    assert (tmp_path / "out/gradebook.csv").read_bytes() == before
