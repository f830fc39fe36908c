"""A row's calls reach the worker together. No report may show that they did."""

import pytest
from support import SAMPLES, edited, patched, solution

ONE_BY_ONE = patched("import grader.sandbox.learner as learner; learner.LONGEST_SERIES = 1")
FIRST_LINE = "    _, q_heads, q_len, head_dim = q.shape\n"
# In the row attention-scale, these are the second call and one that refills the arrays before it.
SECOND, REFILLED = "q.shape == (2, 3, 6, 16)", "scale == -0.3"


def attention_with(statement):
    return edited(solution("02"), FIRST_LINE, f"    {statement}\n{FIRST_LINE}")


MISHAPS = {
    "crash": f"if {SECOND}: import ctypes; ctypes.string_at(0)",
    "stale": "k = vars(np).setdefault('seen', {}).setdefault(id(k), (k, k.copy()))[1]",
    "print": f"if {REFILLED}: print('here'); scale = 1",
    "raw print": f"import sys; sys.__stdout__.buffer.write(b'%r ' % scale)\n"
    f"    if {REFILLED}: scale = 1",
    "write": f"if {REFILLED}: k *= 2; k = k / 2",
    "exception": f"if {REFILLED}: raise ValueError('no')",
    "unwritten": f"if {SECOND}: raise NotImplementedError",
    "huge results": "return np.zeros(2**20), np.zeros(2**20)",
    "long lists": "return [2**100] * 9000, [0.5] * 9000",
    "hang after a slow start": "import time; time.sleep(vars(np).get('pause', 0.6)); np.pause = 0\n"
    f"    while {REFILLED}: pass",
}


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_in_a_later_call_is_told_as_if_the_calls_came_singly(grade, mishap):
    source = attention_with(MISHAPS[mishap])
    together, singly = grade("02", source), grade("02", source, command=ONE_BY_ONE)
    assert together.report["verdict"] != "pass"
    assert together.text == singly.text
    assert together.rows["attention-scale"] == singly.rows["attention-scale"]


def test_a_crash_is_blamed_on_the_call_that_crashed(grade):
    row = grade("02", attention_with(MISHAPS["crash"])).rows["attention-scale"]
    assert "attention_forward(q: (2, 3, 6, 16)" in row["message"] and row["max_abs"] < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("module", ["01", "03", "05", "07"])
def test_wrong_files_get_the_same_report_either_way(grade, module):
    for file in sorted((SAMPLES / module).glob("wrong-*.py"))[::12]:
        reports = (grade(module, file.read_bytes(), **how) for how in ({}, {"command": ONE_BY_ONE}))
        together, singly = ((one.outcome, one.causes, one.report["located"]) for one in reports)
        assert together == singly, file.name


def test_a_crash_deep_in_an_objects_series_is_not_blamed_on_the_lost_object(grade):
    count = "        self._tokens += 1\n"
    crash = "        self._tokens == 900 and __import__('ctypes').string_at(0)\n"
    graded = grade("11", edited(solution("11"), count, count + crash), "--only", "stream-limit")
    assert graded.causes == ["crash"] and "(891 more)" in graded.text
