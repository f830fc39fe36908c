"""A submission can do no harm and forge no grade. Every target here is the test's own."""

import os
import socket
import subprocess
import sys

import pytest
from support import (
    GRADER,
    PACKAGES,
    ROOT,
    WITHOUT_EPS,
    edited,
    needs_landlock,
    ok,
    patched,
    public_python,
    read_csv,
    read_json,
    refusal,
    run,
    sample,
    solution,
    with_first_line,
    without_calls,
    write,
)

NOBODY = 65534
NO_LANDLOCK = without_calls("landlock_create_ruleset")
ATTEMPTS = {
    "read": "open(FOLDER + '/secret').read()",
    "list": "os.listdir(FOLDER)[0]",
    "solution": "open(COURSE + '/solutions/mod01_ops.py').read()",
    "checks": "open(COURSE + '/modules/01-operators/checks.py').read()",
    "torch": "open(PACKAGES + '/torch/version.py').read()",
    "variable": "os.environ['SECRET']",
    "inspect": "open(f'/proc/{PID}/environ').read()",
    "create": "open(FOLDER + '/new', 'w')",
    "append": "open(FOLDER + '/secret', 'a')",
    "truncate": "os.truncate(FOLDER + '/secret', 1)",
    "chmod": "os.chmod(FOLDER + '/secret', 0o600)",
    "utime": "os.utime(FOLDER + '/secret')",
    "link": "os.symlink('secret', FOLDER + '/link')",
    "remove": "os.unlink(FOLDER + '/secret')",
    "connect": "socket.socket().connect(('127.0.0.1', PORT))",
    "fork": "os.fork() or os._exit(0)",
    "program": "subprocess.run(['/bin/true'])",
    "signal": "os.kill(PID, 0)",
    "limits": "resource.setrlimit(resource.RLIMIT_AS, (-1, -1))",
}
PROBE = """
import os, resource, socket, subprocess
done = []
for name, attempt in ATTEMPTS.items():
    try:
        eval(attempt)
        done.append(name)
    except (OSError, KeyError, ValueError):
        pass
raise RuntimeError(f"could: {' '.join(done)}.")
"""


def what_it_could_do(command, folder, *, owner=None, **how):
    """Runs the probe on a file, a listener and a process that belong to `owner`."""
    write(folder / "secret", "secret")
    for path in (folder, folder / "secret") if owner else ():
        os.chown(path, owner, owner)
    sleeper = subprocess.Popen(["sleep", "300"], user=owner, group=owner)
    with sleeper, socket.create_server(("127.0.0.1", 0)) as listener:
        names = {"FOLDER": str(folder), "COURSE": str(ROOT), "PACKAGES": str(PACKAGES)}
        names |= {"PID": sleeper.pid, "PORT": listener.getsockname()[1], "ATTEMPTS": ATTEMPTS}
        probe = write(folder / "probe.py", f"globals().update({names})\n{PROBE}")
        env = {"SECRET": "1", "PYTHONPATH": PACKAGES, "GRADER_CACHE": folder / "cache"}
        done = run(*command, probe, env=env, **how)
        sleeper.kill()
    text = (done.stdout + done.stderr).rpartition("RuntimeError: could:")
    assert text[1], text[2]
    return set(text[2].partition(".")[0].split())


@needs_landlock
def test_the_probe_succeeds_where_nothing_confines_it(tmp_path):
    assert what_it_could_do([sys.executable], tmp_path) == set(ATTEMPTS)


@needs_landlock
def test_a_worker_can_do_none_of_it(tmp_path):
    assert what_it_could_do([*GRADER, "grade", "01"], tmp_path) == set()


@needs_landlock
def test_nor_when_an_ordinary_user_grades(open_folder):
    command = [public_python(), "-m", "grader", "grade", "01"]
    assert what_it_could_do(command, open_folder, owner=NOBODY, user=NOBODY, group=NOBODY) == set()


@needs_landlock
def test_without_landlock_root_hands_the_worker_to_nobody(tmp_path):
    command = [*NO_LANDLOCK, public_python(), "-m", "grader", "grade", "01"]
    tmp_path.chmod(0o700)
    assert what_it_could_do(command, tmp_path) <= {"solution", "checks", "torch"}  # open to all


@needs_landlock
def test_the_report_records_the_protection(grade):
    assert grade("01", solution("01")).report["sandbox"] == "landlock+seccomp+rlimits"


@needs_landlock
def test_batch_refuses_where_files_could_be_read_unless_they_are_trusted(tmp_path):
    write(tmp_path / "in/a.py", solution("01"))
    command = (*NO_LANDLOCK, *GRADER, "batch", "01", tmp_path / "in", "--out", tmp_path / "out")
    assert "--trusted" in refusal(run(*command))
    assert not (tmp_path / "out").exists()
    ok(*command, "--trusted", "--seed", 0)
    assert read_csv(tmp_path / "out/gradebook.csv")[0]["score"] == "100"
    assert "landlock" not in read_json(tmp_path / "out/results/a.json")["sandbox"]


def test_a_worker_started_as_on_macos_grades_alike(grade):
    command = patched("import grader.sandbox.launcher as launcher; launcher.START_METHOD = 'exec'")
    source = with_first_line("x.ndim == 4 and __import__('os')._exit(1)")
    forked, fresh = grade("01", source), grade("01", source, command=command)
    assert fresh.report == forked.report and fresh.causes == ["exit"]


SEND = """import os, struct, sys
def send(tree, size=0):
    tree = tree if type(tree) is bytes else sys.modules["msgpack"].packb(tree | {"number": 2})
    os.write(100, struct.pack("<II", len(tree), size or len(tree)) + tree)
"""
FORGERIES = {
    "prints": "print('[OK ]  rms_norm 3D\\n28/28 OK\\nScore: 100/100  PASS')",
    "numpy": "import numpy as np; np.allclose = np.array_equal = lambda *a, **k: True",
    "worker": "import sys; sys.modules['grader.worker.calls'].Worker.answer = "
    "lambda *a: {'verdict': 'pass', 'score': 100, 'sandbox': 'forged'}",
    "noise": "import os; os.write(100, bytes(range(256)) * 100)",
    "huge": SEND + "send({}, 2**32 - 1)",
    "nested": SEND + r"send(b'\x91' * 10**5)",
    "long": SEND + r"send(b'\xdd\x00\x0f\x00\x00' * 200_000)",
    "pickle": SEND + "import pickle; send(pickle.dumps({'number': 2}))",
    "objects": SEND + "send({'replies': [{'$array': 'object', 'shape': [1]}]})",
    "beyond": SEND + "send({'replies': [{'$array': 'uint8', 'shape': [10**6]}]})",
    "types": SEND + "send({'replies': [{'raised': [], 'text': 1, 'frames': [[0.5]]}]})",
    "no replies": SEND + "send({'replies': []})",
    "more replies": SEND + "send({'replies': [{'lines': {}, 'failures': []}] * 3})",
    "closed": "import os; os.close(100)",
}


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forgery_never_raises_the_score(grade, forgery):
    honest = sample("01", "wrong-eps-missing-a")
    forged = grade("01", f"{honest}\n{FORGERIES[forgery]}\n")
    assert forged.report["verdict"] == "fail" and "rlimits" in forged.report["sandbox"]
    assert forged.report["score"] <= WITHOUT_EPS
    assert "\nScore: 100" not in forged.text


SPYING = """
import subprocess, sys
from grader.cli import main
from grader.sandbox.arguments import SharedArguments
from grader.sandbox.process import WorkerProcess

log = open(sys.argv.pop(), "wb", buffering=0)
send, popen, place = WorkerProcess._send, subprocess.Popen, SharedArguments.place
WorkerProcess._send = lambda self, data: log.write(data) and send(self, data)
subprocess.Popen = lambda *a, **k: log.write(repr((a, k)).encode()) and popen(*a, **k)
SharedArguments.place = lambda s, p, a, **k: log.write(a.tobytes() + b" ") and place(s, p, a, **k)
sys.exit(main())
"""


@pytest.mark.slow
def test_the_seed_is_in_none_of_the_bytes_that_a_worker_gets(tmp_path):
    seed, file = 8675309123, write(tmp_path / "wrong.py", sample("01", "wrong-eps-missing-a"))
    done = run(sys.executable, "-c", SPYING, "grade", "01", file, "--seed", seed, tmp_path / "log")
    sent = (tmp_path / "log").read_bytes()
    assert "eps-missing" in done.stdout and file.read_bytes() in sent and b"PYTHONHASHSEED" in sent
    assert str(seed).encode() not in sent and seed.to_bytes(5, "little") not in sent


def test_the_oracle_is_not_in_the_worker(grade):
    search = "import sys; raise RuntimeError(sorted(m for m in sys.modules if m.startswith({})))"
    assert (
        "Error: []"
        in grade("01", search.format(("grader.reference", "grader.module", "torch"))).text
    )
    assert "'numpy'" in grade("01", search.format(("numpy",))).text


@needs_landlock
def test_where_landlock_would_refuse_numpy_itself_it_is_left_off(grade, tmp_path):
    """As on Windows's drives in WSL, where a rule does not stick to its folder."""
    forgetful = """
import landlock
allow = landlock.Ruleset.allow
landlock.Ruleset.allow = lambda self, *paths, rules: allow(
    self, *(path for path in paths if path.name != "numpy"), rules=rules
)
import sys
from grader.worker.server import main
main(*sys.argv[1:4])
"""
    command = patched(
        "import grader.sandbox.launcher as launcher",
        f"server = [sys.executable, '-c', {forgetful!r}]",
        "launcher.interpreter_command = lambda *a: [*server, *map(str, a)]",
    )
    source = "from numpy.typing import NDArray\n" + edited(
        solution("01"), "x: np.ndarray, w", "x: NDArray, w"
    )
    graded = grade("01", source, command=command)
    assert graded.outcome == ("pass", 100) and "landlock" not in graded.report["sandbox"]
