"""What an author can declare, tried on a module of the tests' own that uses all of it."""

import os
import shutil

import pytest
from support import (
    GRADER,
    ROOT,
    TRUST,
    edited,
    grader,
    ok,
    patched,
    read_csv,
    read_json,
    refusal,
    write,
)

SOURCE = ROOT / "tests" / "cases" / "90-kinds"
SOLUTION = (SOURCE / "solutions" / "kinds.py").read_text()


@pytest.fixture
def course(checkout):
    shutil.copytree(SOURCE / "module", checkout / "modules/90-kinds")
    shutil.copytree(SOURCE / "solutions", checkout / "solutions", dirs_exist_ok=True)
    ok(*GRADER, "starters", cwd=checkout)
    return checkout


@pytest.mark.slow
def test_verify_the_starter_pytest_and_batch_all_work(course, tmp_path):
    verified = ok(*GRADER, "verify", "90", "--seeds", 2, cwd=course)
    assert "3 wrong versions are caught" in verified and "5 known mistakes" in verified
    starter = (course / "starter/kinds.py").read_text()
    assert "class Pool:" in starter and "def take(self)" in starter and "_free" not in starter
    ok(*GRADER, "pytest", "90", "solutions/kinds.py", cwd=course)
    write(tmp_path / "in/a.py", SOLUTION)
    write(tmp_path / "in/b.py", edited(SOLUTION, "self._free.pop()", "self._free.pop(0)"))
    write(tmp_path / "in/c.py", edited(SOLUTION, "self._free.pop()", "self._free[-1]"))
    write(tmp_path / "in/d.py", SOLUTION)
    ok(
        *GRADER,
        "batch",
        "90",
        tmp_path / "in",
        "--out",
        tmp_path / "out",
        "--jobs=1",
        "--seed=0",
        *TRUST,
        cwd=course,
    )
    rows = [(row["verdict"], row["diagnosis"]) for row in read_csv(tmp_path / "out/gradebook.csv")]
    assert rows == [("pass", ""), ("pass", ""), ("fail", "handed-out-twice"), ("pass", "")]


def test_each_kind_of_result_is_held_to_its_type(course, grade):
    for old, new, said in [
        ("codes.astype(np.int8)", "codes.astype(np.int64)", "has dtype int64, expected int8"),
        ("np.float16(scale)", "np.float32(scale)", "has dtype float32, expected float16"),
        ("x[x > 0]", "x[x > 0][:, None]", "expected (any,)"),
        ("text.encode()", "text", "Expected a Python bytes"),
        ("default=None", "default=''", "yours '', expected None"),
        ("default=None", r"default='\ud800'", r"yours '\ud800', expected None"),
        ("text.encode()", "[2**100]", "not a list of length 1"),
        ('ValueError("no text")', 'KeyError("no text")', "it must raise ValueError"),
        ('raise ValueError("no text")', "pass", "it returned, where it must raise ValueError"),
        ("size < 1", "size < 0", "it returned, where it must raise ValueError"),
        ("self._free.append(slot)", "self._free += [slot, slot]", "Pool.give(slot="),
    ]:
        graded = grade("90", edited(SOLUTION, old, new), name="kinds.py", cwd=course)
        assert graded.report["verdict"] == "fail" and said in graded.unfolded, (new, graded.text)


HOARDING = "\n_SCRATCH = np.ones((4096, 2048), np.float32)\n"
WITHOUT_PROC = "import grader.sandbox.meter as m; m.Path = lambda _, p=m.Path: p('/no/proc')"


@pytest.mark.slow
@pytest.mark.parametrize("patch", ["", WITHOUT_PROC], ids=["as on Linux", "as on macOS"])
def test_memory_is_measured_from_outside(course, grade, patch):
    def row(source):
        graded = grade(
            "90", source, "--only", "memory", name="kinds.py", cwd=course, command=patched(patch)
        )
        return graded.rows["memory"]["status"], graded.causes

    assert row(SOLUTION) == ("ok", [])
    assert row(edited(SOLUTION, "rows = 64", "rows = len(x) // 2")) == ("fail", ["too-much-memory"])
    assert row(SOLUTION + HOARDING) == ("fail", ["too-much-memory"])


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("codes[...]: int8", "codes[...]: int4", "codes cannot be of type int4"),
        ("x[token]) -> y[kept]", "x[token, channel]) -> y[kept]", "`x[token` is not a name"),
        ("x[token]) -> y[kept]", "x[token]) -> y[token+1]", "may hold only names"),
        ("x[token]) -> y[kept]", "x[token]) -> y[token]", "not the declared [token]"),
        ("x[token]) -> y[kept]", "x[a b]) -> y[kept]", "but a check passes the shape"),
        ('"positives", t.normal(9)', '"positives", t.normal(9) * 1j', "complex64"),
        ("pool.give(", "pool.free(", "only these methods are declared"),
        ("slot = pool.take()", "slot = t.matches_oracle(pool.take, atol=0)", "has no oracle"),
    ],
)
def test_verify_refuses_in_plain_words_what_cannot_be_honoured(course, old, new, said):
    checks = course / "modules/90-kinds/checks.py"
    write(checks, edited(checks.read_text(), old, new))
    done = grader("verify", "90", "--seeds", 1, cwd=course)
    assert done.returncode == 1 and said in done.stdout and not done.stderr, (
        done.stdout + done.stderr
    )


def test_an_edit_of_a_check_counts_at_once_although_its_bytecode_is_kept(course, grade):
    checks = course / "modules/90-kinds/checks.py"
    grade("90", SOLUTION, "--only", "memory", name="kinds.py", cwd=course)
    before = checks.stat()
    write(checks, edited(checks.read_text(), "def memory(", "def memorx("))
    os.utime(checks, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "memorx" in grade("90", SOLUTION, "--only", "memor", name="kinds.py", cwd=course).rows


@pytest.mark.slow
def test_verify_notices_a_mistake_that_lacks_its_decorator(course):
    oracle = course / "modules/90-kinds/oracle.py"
    write(oracle, edited(oracle.read_text(), "@mistake(of=spread)\n", ""))
    done = grader("verify", "90", "--seeds", 1, cwd=course)
    assert done.returncode == 1 and "is it missing its @mistake?" in done.stdout


def test_a_class_in_a_lesson_is_a_leak(checkout, tmp_path):
    source = (checkout / "solutions/decoder.py").read_text()
    cache = source[source.index("class KVCache") : source.index("def cached_attention")]
    with (checkout / "modules/01-operators/README.md").open("a") as lesson:
        lesson.write(cache.replace("_keys", "k_store").replace("_length", "n"))
    assert "holds KVCache of decoder.py" in refusal(
        grader("publish", tmp_path / "out", "--through", "01", cwd=checkout)
    )


def test_a_failing_object_shows_the_operations_that_led_there(grade, tmp_path):
    source = (ROOT / "solutions/decoder.py").read_text()
    grade("04", edited(source, "        self._length = length\n", ""), "--only", "cache-rewind")
    report = read_json(tmp_path / "report.json")
    assert [one["id"] for one in report["diagnoses"]] == ["rewind-ignored"]
    assert "KVCache.rewind(length=1)\nKVCache.append(" in report["checks"][0]["message"]
