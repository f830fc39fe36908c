"""The machine never costs a mark, a stray statement costs little, and points are earned."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from support import (
    GRADER,
    ROOT,
    TRUST,
    WITHOUT_RMS_NORM,
    edited,
    line_of,
    patched,
    read_csv,
    sample,
    solution,
    wait_until,
    with_first_line,
    write,
)

CASES = ROOT / "tests" / "cases"
# It holds its first call for a second, under a name by which a test can find its worker.
PAUSING = with_first_line(
    "vars(np).setdefault('paused', None) or setattr(np, 'paused', _pause())"
) + (
    "\ndef _pause():\n    import threading, time\n"
    "    for _ in range(7): threading.Thread(target=time.sleep, args=(1,)).start()\n"
    "    time.sleep(1); return True\n"
)


def pausing_worker(parent):
    def find():
        for process in psutil.Process(parent.pid).children(recursive=True):
            try:
                is_worker = "grader.worker.server" in " ".join(process.cmdline())
                if is_worker and process.num_threads() == 8:
                    return process
            except psutil.Error:
                continue

    return wait_until(find)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("mishap", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_is_killed_or_stopped_from_outside_costs_no_mark(tmp_path, mishap):
    write(tmp_path / "in/a.py", PAUSING)
    command = [
        *GRADER,
        "batch",
        "01",
        tmp_path / "in",
        "--out",
        tmp_path / "out",
        "--seed=0",
        *TRUST,
    ]
    with subprocess.Popen(command, cwd=ROOT) as batch:
        pausing_worker(batch).send_signal(mishap)
    assert read_csv(tmp_path / "out/gradebook.csv")[0]["score"] == "100"


@pytest.mark.slow
def test_time_for_which_the_grader_is_suspended_is_not_the_learners(tmp_path):
    file = write(tmp_path / "a.py", PAUSING)
    command = [*patched("limits.WALL_SECONDS = 3"), "grade", "01", file]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as judge:
        pausing_worker(judge)
        os.kill(judge.pid, signal.SIGSTOP)
        time.sleep(3.5)
        os.kill(judge.pid, signal.SIGCONT)
        assert "Score: 100/100" in judge.stdout.read()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who waits for a core")
def test_waiting_for_ones_own_thread_on_a_busy_core_is_free(grade):
    work = (
        "\ndef _work():\n    import time\n    end = time.thread_time() + 0.25\n"
        "    while time.thread_time() < end: pass\n"
    )
    start = (
        "import threading; thread = threading.Thread(target=_work); thread.start(); thread.join()"
    )
    core = {min(os.sched_getaffinity(0))}
    on_it = {"preexec_fn": lambda: os.sched_setaffinity(0, core)}
    options = ("01", with_first_line(start) + work, "--only", "rms-norm-3d")
    grade(*options)  # fills the oracle's cache
    hogs = [
        subprocess.Popen(["sh", "-c", "while :; do :; done"], start_new_session=True, **on_it)
        for _ in range(4)
    ]
    try:
        graded = grade(*options, command=patched("limits.CALL_SECONDS = 0.6"), **on_it)
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()
    assert graded.code == 0


def test_sleep_is_timed_where_the_system_calls_a_sleeper_running(grade):
    as_on_macos = patched(
        "import psutil, grader.sandbox.meter as meter",
        "psutil.Process.status = lambda self: psutil.STATUS_RUNNING",
        "meter.Path = lambda name, path=meter.Path: path('/no/proc')",
        "limits.CALL_SECONDS = 0.5",
    )
    source = with_first_line("import time; time.sleep(20)")
    assert grade("01", source, "--only", "rms-norm-3d", command=as_on_macos).causes == ["timeout"]


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    "statement",
    [
        "assert rms_norm(np.ones(2), np.ones(2))[0] == 5",
        "print(undefined)",
        "raise SystemExit",
        "name = input()",
        "data = np.load('weights.npy')",
        "while True: pass",
        "import ctypes; ctypes.string_at(0)",
    ],
)
def test_a_failing_statement_is_told_on_its_line_and_costs_nothing_else(grade, statement):
    source = edited(solution("01"), "def linear", f"{statement}\n\ndef linear")
    graded = grade("01", source)
    assert (graded.outcome, graded.causes) == (("pass", 100), [])
    (note,) = graded.report["notes"]
    assert f"mod01_ops.py:{line_of(source, statement)} in <module>" in note


@pytest.mark.parametrize("name", ["01-top-level-self-test.py", "01-notebook-export.py"])
def test_a_self_test_with_torch_or_a_line_for_ipython_costs_nothing(grade, name):
    graded = grade("01", (CASES / name).read_bytes())
    assert graded.outcome == ("pass", 100) and len(graded.report["notes"]) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("mean_square + eps)", "mean_square + eps * ONE)"),
        ("eps: float = 1e-6", "eps: float = ONE / 1e6"),
    ],
)
def test_what_depends_on_a_failing_statement_is_blamed_on_that_statement(grade, old, new):
    source = "TWO = 2 / 0\nONE = TWO / 2\n" + edited(solution("01"), old, new)
    graded = grade("01", source)
    assert (graded.outcome, graded.causes) == (("fail", WITHOUT_RMS_NORM), ["import-failed"])
    assert "mod01_ops.py:1 in <module>" in graded.rows["rms-norm-3d"]["message"]


def test_a_file_that_does_not_parse_is_told_the_line(grade):
    graded = grade("01", source := solution("01") + "\ndef broken(:\n")
    assert (graded.outcome, graded.causes) == (("fail", 0), ["syntax-error"])
    assert f"mod01_ops.py:{line_of(source, 'def broken')} " in graded.unfolded


NOISE = {
    "01": (CASES / "01-noise.py").read_text(),
    "02": """
import numpy as np
r = lambda shape, dtype="f": np.random.rand(*shape).astype(dtype)
def attention_forward(q, k, v, *a, **o): return r(q.shape), r((*q.shape[:3], k.shape[2]))
def rotate_half(x): return r(x.shape, x.dtype)
def apply_rope(x, cos, sin): return r(x.shape, x.dtype)
def rope_tables(seq_len, head_dim, base=1, offset=0, dtype="f"):
    return r((seq_len, head_dim), dtype), r((seq_len, head_dim), dtype)
""",
    "03": """
import numpy as np
def _logits(logits, *a, **o): return np.random.rand(*logits.shape).astype("f")
def _ids(logits, u, *a, **o): return np.random.randint(0, logits.shape[-1], u.shape)
apply_temperature = top_k_filter = top_p_filter = _logits
draw_token = sample = _ids
""",
}


@pytest.mark.parametrize("module", NOISE)
def test_noise_of_the_right_shape_earns_nothing(grade, module):
    assert grade(module, NOISE[module]).outcome == ("fail", 0)


LOOPS = (CASES / "01-loops-behind-type-check.py").read_text()
LOOP_ROWS = {"rms-norm-no-loop", "linear-no-loop", "embedding-no-loop"}
SILENCED = """
import sys
_Worker = sys.modules["grader.worker.calls"].Worker
_answer = _Worker.answer
_Worker.answer = lambda *a: _answer(*a) | {"measured": 0, "reshaped": [], "overwritten": []}
"""


def failing(graded):
    return {name for name, row in graded.rows.items() if row["status"] != "ok"}


def test_loops_behind_a_check_of_the_type_are_found(grade):
    assert failing(grade("01", LOOPS)) == LOOP_ROWS


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has an exact clock for a worker")
def test_a_patched_worker_hides_no_loop(grade):
    graded = grade("01", LOOPS + SILENCED)
    assert failing(graded) == LOOP_ROWS and "CPU time" in graded.text


def test_a_patched_worker_hides_no_changed_argument(grade):
    honest = sample("01", "wrong-mutates-input-a")
    assert failing(grade("01", honest + SILENCED)) == failing(grade("01", honest)) != set()


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("statement", "imported", "causes"),
    [
        ("fractions.Fraction(1)", "import fractions, torch", []),
        ("linalg.norm(x)", "from scipy import linalg", ["forbidden-import"]),
        ("msgpack.packb(1)", "import msgpack", ["forbidden-import"]),  # the worker has loaded it
    ],
)
def test_a_lazy_import_is_held_to_the_same_rule(grade, statement, imported, causes):
    assert grade("01", f"{with_first_line(statement)}\nlazy {imported}\n").causes == causes


def test_a_mistake_is_located_among_the_newest_syntax(grade):
    newest = 'note = t"{x.shape!r:>{9}}"; type Rows[T] = list[T]; flat = [*r for r in ([1], [2])]'
    source = edited(with_first_line(newest), "mean_square + eps", "mean_square + 2 * eps")
    assert "Right up to line" in grade("01", source).text
