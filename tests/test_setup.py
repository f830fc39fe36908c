"""Set-up and make. Offline, a stand-in for Python records what pip is asked to install."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib
import zipfile

import pytest
from packaging.requirements import Requirement
from support import (
    GRADER,
    ROOT,
    commit_all,
    git,
    lend_environment,
    ok,
    refusal,
    run,
    solution,
    wait_until,
    write,
)

# It runs real code as the version that it poses as. Files in the course's folder steer its pip.
PYTHON = """#!/bin/sh
case "$1 $2" in
    "--version ") echo Python {version} ;;
    "-m venv") mkdir -p .venv/bin && cp "{path}" .venv/bin/python ;;
    "-m pip")
        echo "{version} $*" >> installs
        while [ -e hold ]; do sleep 0.02; done
        [ ! -e interrupt ] || kill $PPID
        [ ! -e out-of-memory ] || kill -9 $$
        case "$*" in *+cpu*) [ ! -e only-cuda ] || exit 1 ;; esac
        [ ! -e offline ] ;;
    *) exec "{real}" -Sc "import platform, sys
sys.version, sys.version_info, sys._base_executable = '{version}', {parts}, '{path}'
platform.machine, sys.modules['ensurepip'] = lambda: '{machine}', sys
$2" ;;
esac
"""
UNAME = '#!/bin/sh\ncase "$1" in -s) echo {};; -m) echo {};; esac'
TOOLS = "awk cat cksum cp df find grep make mkdir rm sh sleep"


class Machine:
    """A PATH with the usual tools, and with the system and the Pythons that a test gives it."""

    def __init__(self, folder, course):
        self.folder, self.course = folder, course
        folder.mkdir()
        for tool in TOOLS.split():
            (folder / tool).symlink_to(shutil.which(tool))
        self.env = {"PATH": str(folder), "PYTHON": ""}
        self.script("uname", UNAME.format("Linux", "x86_64"))
        self.answers("getconf", "glibc 2.36")
        self.python("python3", "3.15.1")

    def script(self, name, text):
        write(self.folder / name, text).chmod(0o755)

    def answers(self, name, line):
        self.script(name, f"#!/bin/sh\necho {line}")

    def python(self, name, version, machine="arm64"):
        parts = tuple(map(int, version.split(".")))
        facts = {"version": version, "parts": parts, "machine": machine}
        self.script(name, PYTHON.format(path=self.folder / name, real=sys.executable, **facts))

    def become_a_mac(self, version="15.1", apple_silicon=True):
        self.script("uname", UNAME.format("Darwin", "x86_64"))  # as under Rosetta
        self.answers("sw_vers", version)
        self.answers("sysctl", 1 if apple_silicon else "")

    def make(self, *arguments):
        write(self.course / "installs", "")
        return run("make", "setup", *arguments, cwd=self.course, env=self.env, timeout=60)

    def installs(self, *arguments):
        done = self.make(*arguments)
        assert done.returncode == 0, done.stderr
        return (self.course / "installs").read_text()

    def start(self):
        options = {"stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        return subprocess.Popen(
            ["make", "setup"], cwd=self.course, env=os.environ | self.env, **options
        )

    def start_and_hold_in_pip(self):
        write(self.course / "hold", "")
        process = self.start()
        wait_until((self.course / "installs").exists)
        return process


@pytest.fixture
def machine(checkout, tmp_path):
    return Machine(tmp_path / "bin", checkout)


def test_set_up_runs_once_and_again_after_a_change_or_a_move(machine, checkout, tmp_path):
    installs = machine.installs()
    assert "-c constraints.txt -e ." in installs and "[" not in installs  # no extras for a learner
    assert machine.installs() == ""
    for name in ("pyproject.toml", "constraints.txt"):
        with (checkout / name).open("a") as file:
            file.write("\n")
        assert machine.installs() == installs
    machine.course = checkout.rename(tmp_path / "moved")
    assert machine.installs() == installs


@pytest.mark.parametrize("mishap", ["interrupt", "out-of-memory"])
def test_an_interrupted_set_up_starts_afresh(machine, checkout, mishap):
    write(checkout / mishap, "")
    done = machine.make()
    assert done.returncode != 0 and "network" not in done.stderr
    (checkout / mishap).unlink()
    write(checkout / ".venv/half-written", "")
    assert "torch" in machine.installs() and not (checkout / ".venv/half-written").exists()


def test_a_full_disk_is_not_blamed_on_the_network(machine, checkout):
    write(checkout / "offline", "")
    assert "network" in refusal(machine.make())
    (machine.folder / "df").unlink()
    machine.answers("df", "heading; echo disk 900 900 0 100%")
    assert "the disk is full" in refusal(machine.make())


def test_a_second_set_up_waits_for_the_first(machine, checkout):
    with machine.start_and_hold_in_pip() as first, machine.start() as second:
        said = second.stderr.readline()
        (checkout / "hold").unlink()
    assert "Waiting for another set-up" in said and first.returncode == second.returncode == 0
    installs = (checkout / "installs").read_text()
    assert installs.count("torch") == installs.count("-e .") == 1


def test_a_waiting_set_up_takes_over_from_a_killed_one(machine, checkout):
    with machine.start_and_hold_in_pip() as first, machine.start() as second:
        second.stderr.readline()
        write(checkout / ".venv/half-written", "")
        os.killpg(first.pid, signal.SIGKILL)
        (checkout / "hold").unlink()
        assert second.wait(60) == 0
    assert not (checkout / ".venv/half-written").exists() and machine.installs() == ""


def test_a_later_python_is_honoured_and_kept(machine):
    machine.python("other", "3.15.2")
    machine.python("old", "3.14.8")
    assert machine.installs().startswith("3.15.1")
    assert machine.installs("PYTHON=other").startswith("3.15.2")
    assert "3.15 or later, and found Python 3.14.8" in refusal(machine.make("PYTHON=old"))
    assert "found no absent" in refusal(machine.make("PYTHON=absent"))
    assert machine.installs("PYTHON=other") == machine.installs() == ""


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("version", "built_for", "says"),
    [
        ("3.9.6", "arm64", "3.15 or later, and found Python 3.9.6"),
        ("3.15.1", "x86_64", "built for Intel"),
    ],
)
def test_a_mac_passes_over_a_python_without_torch(machine, version, built_for, says):
    machine.become_a_mac()
    machine.python("python3", version, built_for)
    assert says in refusal(machine.make())
    machine.python("python3.15", "3.15.2")
    assert machine.installs().startswith("3.15.2")


def test_a_newer_python_is_the_last_resort(machine, checkout):
    machine.python("python3", "3.16.0")
    write(checkout / "offline", "")
    assert "may not exist for Python 3.16.0" in refusal(machine.make())
    (checkout / "offline").unlink()
    machine.python("python3.15", "3.15.2")
    assert machine.installs().startswith("3.15.2")


def test_an_environment_of_an_older_python_is_replaced_after_an_update(machine, checkout):
    machine.installs()
    machine.python("old", "3.11.7")
    shutil.copy(machine.folder / "old", checkout / ".venv/bin/python")
    write(checkout / ".venv/.ready-base", "of the last release\n")
    assert machine.installs().startswith("3.15.1")


def test_torch_with_cuda_is_the_last_resort(machine, checkout):
    write(checkout / "only-cuda", "")
    done, installs = machine.make(), (checkout / "installs").read_text().splitlines()
    assert done.returncode == 0 and "the one with CUDA" in done.stderr
    assert ["+cpu" in line for line in installs] == [True, True, False]


def test_a_machine_without_torch_is_told_why(machine, checkout):
    machine.answers("getconf", "glibc 2.17")
    assert "glibc 2.28 or later, and this Linux has glibc 2.17" in refusal(machine.make())
    machine.become_a_mac("13.6.1")
    assert "macOS 14 or later, and this is macOS 13.6.1" in refusal(machine.make())
    machine.become_a_mac(apple_silicon=False)
    assert "Intel Macs" in refusal(machine.make())
    machine.answers("uname", "MINGW64_NT-10.0-26100")
    assert "Use WSL" in refusal(machine.make())
    assert not (checkout / ".venv").exists()


def test_native_windows_gets_one_line():
    as_windows = (
        "import runpy, sys; sys.platform = 'win32'\n"
        "sys.modules.update(fcntl=None, resource=None, termios=None, pwd=None)\n"
        "runpy.run_module('grader', run_name='__main__')"
    )
    for done in (run(sys.executable, "-c", as_windows), run("make", env={"OS": "Windows_NT"})):
        (line,) = refusal(done).splitlines()
        assert "Use WSL" in line


def test_make_takes_no_option_from_the_environment(checkout):
    lend_environment(checkout)
    for name in ("scripts/setup.sh", ".venv/bin/grader", ".venv/bin/python"):
        write(checkout / name, '#!/bin/sh\necho "$@"')
    rules = (checkout / "Makefile").read_text() + (checkout / "staff.mk").read_text()
    targets = re.findall(r"^([a-z0-9-]+):.*## ", rules, re.MULTILINE)
    targets = [target for target in targets if target not in ("lint", "ci")]
    exported = {"TRACK": "mlx", "QUANT": "int8", "SEED": 1, "OUT": "elsewhere", "HELP": "yes"}
    plain = ok("make", *targets, cwd=checkout)
    assert ok("make", *targets, cwd=checkout, env=exported) == plain
    assert "OUT=autograder.zip" in plain
    given = ok("make", "grade", "TRACK=mlx", "SEED=$(x) 'y'", cwd=checkout, env={"SEED": 1})
    assert given == "mlx\ngrade --from-make grade SEED=$(x) 'y' TRACK=mlx\n"


def test_make_explains_options_in_its_own_spelling(checkout):
    lend_environment(checkout)
    manual = ok("make", "batch", "HELP=yes", cwd=checkout)
    assert re.search(r"^  OUT_OF=N +its points in Canvas", manual, re.MULTILINE)
    assert "TRUSTED=yes" in manual and "--" not in manual
    assert "TOP_K=" in ok("make", "chat", "HELP=yes", cwd=checkout)
    for arguments, says in (
        (["batch", "MOD=02", "OUT=x"], "FROM= is missing (see `make batch HELP=yes`)"),
        (["publish", "TO=x", "THRU=01"], "there is no THRU=. Did you mean THROUGH=?"),
        (["grade", "FILE=x.py"], "FILE= needs MOD= too"),
        (["cost", "CONTEXT=0"], "CONTEXT: must be from 1"),
        (["grade", "MOD=01", "SEED=x"], "SEED: invalid int value: 'x'"),
    ):
        assert says in refusal(run("make", *arguments, cwd=checkout))


def test_the_package_has_ranges_and_set_up_has_a_pin_in_each():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = dict(re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.M))
    for group in (project["dependencies"], *project["optional-dependencies"].values()):
        for needed in map(Requirement, group):
            assert pins[needed.name] in needed.specifier and "==" not in str(needed.specifier)


@pytest.mark.slow
def test_a_clone_with_autocrlf_has_the_same_bytes_and_so_has_what_it_builds(checkout, tmp_path):
    def files(folder):
        return {name: (folder / name).read_bytes() for name in git(folder, "ls-files").splitlines()}

    def cloned(folder):
        commit_all(folder)
        git(tmp_path, "clone", "-qc", "core.autocrlf=true", folder, clone := f"{folder} clone")
        assert files(tmp_path / clone) == files(folder)
        return tmp_path / clone

    staff = cloned(checkout)
    assert "edited" not in ok(*GRADER, "starters", cwd=staff)
    ok(*GRADER, "bundle", "gradescope", "01", "--out", tmp_path / "bundle.zip", cwd=staff)
    with zipfile.ZipFile(tmp_path / "bundle.zip") as bundle:
        scripts = [bundle.read(name) for name in bundle.namelist() if name.endswith(".sh")]
    assert scripts and not any(b"\r" in script for script in scripts)
    ok(*GRADER, "publish", tmp_path / "students", "--through", "02", cwd=staff)
    students = cloned(tmp_path / "students")
    assert "torch" in Machine(tmp_path / "bin", students).installs()


@pytest.mark.online
def test_a_students_fresh_clone_sets_itself_up_with_no_more_than_it_needs(tmp_path):
    ok(*GRADER, "publish", tmp_path / "course")
    commit_all(tmp_path / "course")
    git(tmp_path, "clone", "-qc", "core.autocrlf=true", "course", clone := tmp_path / "мой курс")
    write(clone / "starter/attention_numpy.py", solution("02"))
    done = run("make", "grade", "MOD=02", cwd=clone, timeout=1200)
    assert "Score: 100/100  PASS" in done.stdout, done.stderr
    installed = " ".join(path.name for path in clone.glob(".venv/lib/*/site-packages/*-info"))
    assert not any(name in installed for name in ("mlx", "transformers", "ruff"))
    assert ("nvidia" in installed) == ("the one with CUDA" in done.stderr)
    assert git(clone, "status", "--porcelain") == " M starter/attention_numpy.py\n"
