"""scripts/setup.sh. Offline, a stand-in for Python records what pip is asked to install."""

import pytest
from support import GRADER, commit_all, git, ok, refusal, run, solution, write

PYTHON = """#!/bin/sh
case "$1 $2" in
    "-m venv") mkdir -p .venv/bin && cp "$0" .venv/bin/python ;;
    "-m pip") echo "$*" >> installs; [ ! -e interrupt ] || kill $PPID ;;
esac
"""


@pytest.fixture
def set_up(checkout, tmp_path):
    python = write(tmp_path / "python", PYTHON)
    python.chmod(0o755)

    def set_up(folder=checkout):
        write(folder / "installs", "")
        done = run("make", "setup", f"PYTHON={python}", cwd=folder)
        return done.returncode, (folder / "installs").read_text()

    return set_up


def test_set_up_runs_once_and_again_after_a_change_or_a_move(set_up, checkout, tmp_path):
    code, installs = set_up()
    assert code == 0 and "-e ." in installs and "[" not in installs  # no extras for a learner
    assert set_up() == (0, "")
    with (checkout / "pyproject.toml").open("a") as project:
        project.write("\n")
    assert set_up() == (0, installs)
    assert set_up(checkout.rename(tmp_path / "moved")) == (0, installs)


def test_an_interrupted_set_up_starts_afresh(set_up, checkout):
    write(checkout / "interrupt", "")
    assert set_up()[0] != 0
    (checkout / "interrupt").unlink()
    write(checkout / ".venv/half-written", "")
    assert set_up()[0] == 0 and not (checkout / ".venv/half-written").exists()


def test_an_old_python_is_named(checkout, tmp_path):
    old = write(tmp_path / "python", '#!/bin/sh\necho Python 3.10.12; [ "$1" = --version ]')
    old.chmod(0o755)
    message = refusal(run("make", "grade", f"PYTHON={old}", cwd=checkout))
    assert "Python 3.11 or later, and found Python 3.10.12" in message


@pytest.mark.online
def test_a_students_fresh_clone_sets_itself_up_with_torch_for_the_cpu(tmp_path):
    ok(*GRADER, "publish", tmp_path / "course")
    commit_all(tmp_path / "course")
    git(tmp_path, "clone", "-q", "course", clone := tmp_path / "мой курс")
    write(clone / "starter/attention_numpy.py", solution("02"))
    assert "Score: 100/100  PASS" in ok("make", "grade", "MOD=02", cwd=clone, timeout=1200)
    installed = " ".join(path.name for path in clone.glob(".venv/lib/*/site-packages/*-info"))
    assert not any(name in installed for name in ("nvidia", "mlx", "transformers", "ruff"))
    assert git(clone, "status", "--porcelain") == " M starter/attention_numpy.py\n"
