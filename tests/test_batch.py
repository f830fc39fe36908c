"""`batch`: from what an instructor downloads to what they upload."""

import os
import signal
import stat
import subprocess
import unicodedata
import zipfile

import psutil
import pytest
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
    wait_until,
    write,
)

from grader.publishing.starters import make_starter

RIGHT, TILED = solution("02"), sample("02", "wrong-kv-tiled-a")
FILE = "attention_numpy.py"
WORKSHEET = """\
Идентификатор;Полное имя;Статус;Оценка;Максимальная оценка;Последнее изменение (оценка);Отзыв
Участник 7;Студент А;Отправлено;;20,00;-;
Участник 8;Студент А;Отправлено;;20,00;-;- хорошо
Участник 9;Студент В;Нет ответа;3,00;20,00;-;
"""


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def folder(path, files):
    for name, content in files.items():
        write(path / name, content)
    return path


def verdicts(rows):
    return {row["student"]: row["verdict"] for row in rows}


@pytest.mark.parametrize("packed", [zipped, folder])
def test_a_messy_download_gives_every_student_a_row(batch, tmp_path, packed):
    files = {
        "plain.py": TILED,
        "=1+1.py": RIGHT,
        f"copy/{FILE[:-3]} (1).py": RIGHT,
        "case/Attention_Numpy.PY": RIGHT,
        "case/notes.txt": "",
        unicodedata.normalize("NFD", f"Студент Й/{FILE}"): RIGHT,
        f"clone/starter/{FILE}": TILED,
        f"clone/solutions/{FILE}": RIGHT,
        f"two/{FILE}": RIGHT,
        f"two/old/{FILE}": TILED,
        "none/mod01_ops.py": solution("01"),
        f"huge/{FILE}": "#" * 2**21,
        f"crash/{FILE}": "import ctypes; ctypes.string_at(0)",
        "__MACOSX/._plain.py": "\0",
        ".DS_Store": "\0",
    }
    rows = batch(packed(tmp_path / "in", {f"class/{name}": text for name, text in files.items()}))
    assert list(rows[0])[:4] == ["student", "score", "max_score", "verdict"]
    assert verdicts(rows) == {
        **dict.fromkeys(["'=1+1", "copy", "case", "Студент Й"], "pass"),
        **dict.fromkeys(["plain", "clone", "crash"], "fail"),
        **{"two": "ambiguous", "none": "missing", "huge": "refused"},
    }
    by_name = {row["student"]: row for row in rows}
    assert [by_name[name]["score"] for name in ("two", "none", "huge")] == [""] * 3
    assert f"old/{FILE}" in by_name["two"]["note"]
    plain = by_name["plain"]
    assert int(plain["task 02.1"]) + int(plain["task 02.2"]) == int(plain["score"])
    assert plain["diagnosis"] == "kv-tiled" and "kv-tiled" in batch.printed
    assert (tmp_path / "out/gradebook.csv").read_bytes().startswith(b"\xef\xbb\xbf")
    assert len(list(tmp_path.glob("out/results/*.json"))) == len(rows)


@pytest.mark.parametrize(
    ("files", "students"),
    [
        ([f"all/a/{FILE}", "all/b/hw.py", "README.txt"], ["a", "b"]),
        (["lab/a.py", "lab/b.py", f"lab/{FILE}"], ["a", FILE[:-3], "b"]),
        (["lab/a.py", "lab/b.py", f"lab/starter/{FILE}"], ["a", "b", "starter"]),
        ([f"cs_101_2026_a/{FILE}", f"cs_101_2026_b/{FILE}"], ["cs_101_2026_a", "cs_101_2026_b"]),
        (["a.py", "b.txt", "README.txt"], ["a", "b"]),
        ([f"a/{FILE}", "a/old.py"], ["a"]),
    ],
)
def test_no_layout_merges_or_drops_students(batch, tmp_path, files, students):
    download = zipped(tmp_path / "in.zip", {name: RIGHT * ("READ" not in name) for name in files})
    assert [row["student"] for row in batch(download)] == students


def test_whatever_could_make_a_mark_wrong_is_on_its_row(batch, tmp_path):
    untouched = make_starter(RIGHT.encode())
    files = {
        f"a_101_1_{FILE}": untouched,
        "a_101_2_final.py": RIGHT,
        f"b_102_3_{FILE}": TILED,
        "b_102_4_final.py": RIGHT,
        f"c_103_5_{FILE}": RIGHT.encode("utf-16"),
        "d_104_6_hw.py.txt": RIGHT,
        "d_104_7_plots.py": "print(1)",
        f"team_105_106_8_{FILE}": RIGHT,
    }
    rows = batch(zipped(tmp_path / "in.zip", files))
    assert [row["verdict"] for row in rows] == ["ambiguous", "fail", "fail", "pass", "pass"]
    expected = ("is untouched", "final.py has answers", "encoding", "hw.py.txt was", "check the id")
    assert all(note in row["note"] for note, row in zip(expected, rows, strict=True))


def test_links_and_climbing_entries_are_refused_on_their_row(batch, tmp_path):
    link = zipfile.ZipInfo(f"link/{FILE}")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    files = {link: "../a.py", f"climb/../../{FILE}": RIGHT, "a.py": RIGHT}
    expected = {"a": "pass", "link": "refused", "climb": "refused"}
    assert verdicts(batch(zipped(tmp_path / "in.zip", files))) == expected
    source = folder(tmp_path / "in", {"a.py": RIGHT})
    (source / "link.py").symlink_to(source / "a.py")
    assert verdicts(batch(source)) == {"a": "pass", "link": "refused"}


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
    assert marks == [("", "100"), ("4711", "100"), ("4712", rows[1]["score"])]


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
    assert read_csv(tmp_path / "out/moodle.csv", ";") == expected

    files = dict.fromkeys([*files, f"Группа 1_9_assignsubmission_file/{FILE}"], RIGHT)
    batch(zipped(tmp_path / "in.zip", files))  # a regrade, and a team whose id is someone else's
    expected[1]["Оценка"] = "20,00"
    assert read_csv(tmp_path / "out/moodle.csv", ";") == expected
    assert "no row of that id and name: Группа 1." in batch.printed


def test_a_worksheet_without_one_maximum_is_refused(tmp_path):
    text = "Identifier,Full name,Grade,Maximum Grade\nParticipant 1,A,,10\nParticipant 2,B,,\n"
    options = ("--out", tmp_path / "out", "--worksheet", write(tmp_path / "sheet.csv", text))
    assert "maximum grade" in refusal(grader("batch", "02", tmp_path / "in", *options))


def test_gradescopes_export_gives_each_member_of_a_team_a_row(batch, tmp_path):
    listing = """---
submission_1:
  :submitters:
  - {":name": Student A, ":sid": '007', ":email": a@example.invalid}
  - {":name": Student B, ":email": b@example.invalid}
  :created_at: 2026-10-01 10:00:00.000000000 Z
"""
    files = {"submission_metadata.yml": listing, f"submission_1/{FILE}": RIGHT}
    files = {f"assignment_5_export/{name}": content for name, content in files.items()}
    rows = batch(zipped(tmp_path / "in.zip", files))
    assert [(row["student"], row["id"], row["score"]) for row in rows] == [
        ("Student A", "007", "100"),
        ("Student B", "b@example.invalid", "100"),
    ]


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
