"""`grader debug`, typed at as a learner would."""

import json
import signal
import subprocess
import sys

import pytest
from support import (
    FILES,
    GRADER,
    ROOT,
    edited,
    grader,
    line_of,
    ok,
    refusal,
    sample,
    solution,
    with_first_line,
    write,
)

NO_EPS = with_first_line("eps = 0")


@pytest.fixture
def debug(tmp_path):
    def debug(module, source, typed, *options, name=None):
        debug.file = write(tmp_path / "моя папка" / (name or FILES[module]), source)
        keys = "".join(f"{line}\n" for line in typed)
        done = grader("debug", module, debug.file, *options, input=keys)
        assert done.returncode == 0 and "Traceback" not in done.stdout + done.stderr, done
        return done.stdout

    return debug


def test_it_stops_on_the_first_line_of_a_small_call_and_compares_at_the_end(debug):
    text = debug("01", NO_EPS, ["p x.size, expected.shape == x.shape", "where", "c"])
    assert f"> {debug.file}({line_of(NO_EPS, 'eps = 0')})rms_norm()\n-> eps = 0" in text
    assert "(2, True)" in text and "bdb.py" not in text
    assert "yours    = [" in text and "expected = [" in text and "another result" not in text


@pytest.mark.parametrize("typed", [["q"], []])
def test_quitting_ends_quietly(debug, typed):
    assert "yours    =" not in debug("01", NO_EPS, typed)


def test_an_exception_opens_the_learners_frame_not_numpys(debug):
    source = with_first_line("half = 21; np.stack([x, x[..., :1]])")
    text = debug("01", source, ["c", "p 2 * half, expected.ndim", "q"])
    assert "Your code raised ValueError" in text and "(42, 1)" in text


def test_a_breakpoint_stops_in_a_helper_on_the_call_that_it_hides(debug):
    source = edited(NO_EPS, "eps = 0", "eps = zero()")
    source += "\ndef zero():\n    breakpoint()\n    return 0\n"
    text = debug("01", source, ["c", "p 'shape', expected.shape", "c"])
    assert "eps-missing" in text and ")zero()" in text and "('shape', (2,))" in text


def test_a_breakpoint_in_right_code_is_reached(debug):
    text = debug("01", with_first_line("breakpoint()"), ["c", "c"])
    assert text.count(")rms_norm()") == 2 and "yours    =" in text


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(("only", "function"), [("linear", "linear"), ("rms-norm-3d", "rms_norm")])
def test_what_passes_is_debugged_when_named(debug, only, function):
    assert "No call fails" in debug("01", solution("01"), [])
    assert f"){function}()" in debug("01", solution("01"), ["q"], "--only", only)


@pytest.mark.slow
def test_a_statement_that_hangs_is_left_out_as_under_grading(debug):
    source = f"{NO_EPS}\nwhile True:\n    pass\n"
    assert ")rms_norm()" in debug("01", source, ["q"])


def test_a_file_that_does_not_parse_is_explained(tmp_path):
    done = grader("debug", "01", write(tmp_path / "ops.py", "def rms_norm(:\n"), input="")
    assert done.returncode == 1 and "syntax-error" in done.stdout


@pytest.mark.slow
def test_ctrl_c_finds_an_endless_loop(tmp_path):
    source = with_first_line("print('looping', flush=True)\n    while x.size:\n        turn = 1")
    command = [*GRADER, "debug", "01", write(tmp_path / "ops.py", source), "--only=rms-norm-3d"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
        try:
            print("c", file=process.stdin, flush=True)
            assert any(line.endswith("(Pdb) looping\n") for line in process.stdout)
            process.send_signal(signal.SIGINT)
            text = process.communicate("n\nq\n", timeout=60)[0]
        finally:
            process.kill()
    assert "-> while x.size" in text and "-> turn = 1" in text and process.returncode == 0


def test_a_notebook_file_lists_its_code(debug):
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": NO_EPS}]})
    assert "-> eps = 0" in debug("01", notebook, ["q"], name="ops.ipynb")


@pytest.mark.slow
def test_the_mlx_track_gets_mlx_arrays(debug):
    pytest.importorskip("mlx.core")
    options = ("--track=mlx", "--seed=3", "--only=linear")
    text = debug("01", solution("mod01_ops_mlx.py"), ["p type(x)", "c"], *options)
    assert "mlx.core.array" in text and "The largest difference is" in text


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(("extra", "form"), [("", "np.array("), ("\n1 / 0\n", "rebuild(")])
def test_a_saved_script_makes_the_call_and_overwrites_nothing(debug, tmp_path, extra, form):
    script, source = tmp_path / "call.py", sample("02", "wrong-kv-tiled-a") + extra
    debug("02", source, [], "--save", script)
    assert form in script.read_text()
    compare = "import runpy, sys; s = runpy.run_path(sys.argv[1])\n"
    compare += "print(abs(s['yours'][0] - s['expected'][0]).max() < 1e-4)"
    assert ok(sys.executable, "-c", compare, script).endswith("False\n")
    write(debug.file, solution("02"))
    assert ok(sys.executable, "-c", compare, script).endswith("True\n")
    write(debug.file, source)
    assert "exists already" in refusal(grader("debug", "02", debug.file, "--save", debug.file))
    assert debug.file.read_text() == source


def test_a_wrong_stepping_stone_is_next_and_can_be_debugged(debug, grade):
    source = (ROOT / "starter" / FILES["02"]).read_text()
    source += "\ndef softmax(x, axis=-1):\n    print('SUMS')\n    return np.exp(x)\n"
    text = grade("02", source).text
    assert "Next: mend softmax at " in text and "| SUMS" in text and "/30 OK" in text
    assert ")softmax()" in debug("02", source, ["q"])


def test_only_shows_all_prints_of_a_passing_row_and_warnings_cite_the_file(grade):
    source = with_first_line("print(*range(40), sep='\\n'); np.log(np.zeros(1))")
    text = grade("01", source, "--only", "rms-norm-3d").text
    assert "PASS" in text and "  | 39\n" in text
    assert f"{FILES['01']}:{line_of(source, 'np.log(')}: RuntimeWarning" in text


def test_a_method_is_reached_with_its_objects_history(debug):
    source = edited(solution("decoder.py"), "        self._length = length\n", "")
    text = debug("04", source, ["p 'held', self._length > 0", "c"], name="decoder.py")
    assert "KVCache.rewind(" in text and "('held', True)" in text and "another result" not in text


def test_lent_functions_work_and_are_not_stepped_into(debug):
    source = edited(solution("decoder.py"), "return h + layer.down", "return x + layer.down")
    text = debug("04", source, ["s", "s", "c"], name="decoder.py")
    assert text.count(f"> {debug.file}(") == 3 and "another result" not in text
    assert "The largest difference is" in text


def test_a_lent_function_objects_on_the_learners_line(debug):
    source = edited(solution("decoder.py"), "fed + first)", "first)")
    text = debug("04", source, ["c", "q"], name="decoder.py")
    assert "Your code raised ValueError" in text and "-> logits = forward(" in text
