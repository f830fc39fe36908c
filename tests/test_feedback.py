"""What a stuck learner is told: a call to read, the line to look at, and nothing false."""

import sys

import pytest
from support import edited, line_of, sample, solution, with_first_line

# The sample, what stands on its faulty line, and a part of what has to be said.
LOCATED = [
    ("01", "b-root-twice", "np.sqrt(rms + eps)", "next step: each vector's mean square with eps"),
    ("01", "len-for-width", "total/n", "is each vector's sum of squares. None"),
    ("01", "gain-in-divisor", "rms * w[i]", "is each vector's divisor"),
    ("01", "times-the-root", "** 0.5", "is each vector's divisor"),
    ("01", "activations-clipped", "np.clip", "np.clip"),
    ("01", "ids-wrap-round", "np.uint16", "changes no number in similar calls"),
    ("02", "scale-by-model-width", "q_heads * dim", "this step: the scale"),
    ("02", "keys-reshaped", "k.reshape", "each query"),
    ("02", "positions-from-one", "np.arange(1,", "It also uses line"),
    ("02", "positions-capped", ".clip(", "changes no number in similar calls"),
    ("02", "sin-from-cos", "np.copysign", "is x after a quarter turn"),
    ("03", "cumsum-of-logits", "np.cumsum(s,", "next step: the tokens' probabilities"),
    ("03", "sum-in-id-order", "total += probs", "is each token's probability"),
    ("03", "b-sum-no-keepdims", "wide / wide.sum", "is each row's sum of exponentials"),
    ("03", "temperature-floor", "max(float(", "changes no number in similar calls"),
]


@pytest.mark.slow_after(3)
@pytest.mark.parametrize(("module", "name", "fault", "said"), LOCATED)
def test_a_mistake_without_a_name_is_located(grade, module, name, fault, said):
    source = sample(module, f"wrong-{name}")
    graded = grade(module, source)
    assert graded.causes == []
    assert said in graded.report["located"][0]["message"] and said in graded.unfolded
    assert graded.report["next"].endswith(f":{line_of(source, fault)}")


def test_a_special_case_is_found_by_the_line_that_only_it_runs(grade):
    source = with_first_line("if x.ndim == 3 and len(x) == 1:\n        return x * w")
    [located] = grade("01", source).report["located"]
    assert located["line"] == line_of(source, "return x * w")
    assert "which similar calls that you get right do not" in located["message"]


def test_the_call_shown_has_round_numbers_and_is_not_degenerate(grade):
    shown = grade("01", sample("01", "wrong-len-for-width")).unfolded
    assert "x = [[3, 4], [1, -2], [6, 8]] w = [2, -3] yours = " in shown


def test_a_wrong_stepping_stone_is_explained_and_costs_nothing(grade):
    source = edited(solution("02"), "weights.sum(axis=axis,", "weights.sum(axis=-1,")
    graded = grade("02", source)
    assert graded.outcome == ("pass", 100)
    assert graded.report["located"][0]["line"] == line_of(source, "weights = np.exp")
    assert "next step: each row's sum of exponentials" in graded.unfolded


def test_a_mistake_in_one_branch_is_named(grade):
    begin = "def linear(x: np.ndarray"
    source = edited(solution("01"), begin, "def _linear(x: np.ndarray")
    source += "def linear(x, W, b=None):\n    return _linear(x, W, b if x.ndim > 1 else None)\n"
    graded = grade("01", source)
    assert graded.causes == ["bias-dropped"] and "on some calls only" in graded.unfolded


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("ending", "clue"),
    [
        ("out *= 1.5", "Your out is the expected one times 1.5"),
        ("out[:, 1:2] += 1", "only at head 1 "),
        ("out[..., 3:4] += 1", "only at channel 3 "),
        ("out += kv_len > 200", "It is right when the key axis is 40 or less, and wrong from"),
    ],
)
def test_a_confirmed_pattern_is_told(grade, ending, clue):
    changed = f"out = probs @ v; {ending}; return out, probs"
    graded = grade("02", edited(solution("02"), "return probs @ v, probs", changed))
    assert graded.causes == [] and clue in graded.unfolded and "probs is right" in graded.text


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("module", "name", "clues"),
    [
        ("01", "star-for-matmul", []),
        ("02", "mqa-mask-rows", []),
        ("01", "vector-gains-axis", ["It fails only when there are no leading axes."]),
        ("01", "bias-truth-value", ["It fails only in calls that give b."]),
        ("03", "threshold-no-axis", ["It is right for one row at a time, and wrong for several"]),
    ],
)
def test_no_clue_is_a_coincidence(grade, module, name, clues):
    lines = grade(module, sample(module, f"wrong-{name}")).text.splitlines()
    told = [line.removeprefix("- ") for line in lines if line.startswith("- ")]
    assert all(map(str.startswith, told, clues, strict=True))


def test_an_exception_shows_the_shapes_of_its_operands(grade):
    shown = grade("01", sample("01", "wrong-star-for-matmul")).unfolded
    assert "`x` has shape (2,) and `W.T` has shape (2, 3)" in shown


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("statement", "word"),
    [
        ("x.mean(dim=-1)", "`axis=`"),
        ("x.max(-1, keepdim=True)", "`keepdims=`"),
        ("np.concatenate([x, x], dim=-1)", "`axis=`"),
        ("x.cumsum(dim=-1)", "`axis=`"),
        ("x.unsqueeze(-1)", "`np.expand_dims`"),
        ("x.size(-1)", "`x.shape[i]`"),
        ("np.topk(x, 2)", "`np.partition`"),
        ("x[None, None].transpose(-2, -1)", "`swapaxes(a, b)`"),
        ("np.transpose(x, -2, -1)", "`swapaxes(a, b)`"),
        ("x.view(-1, 1)", "`reshape`"),
        ("x.pow(2)", "`np.pow(x, ...)`"),
    ],
)
def test_a_torch_habit_gets_numpys_word(grade, statement, word):
    [cause] = grade("01", with_first_line(statement)).report["diagnoses"]
    assert cause["id"] == "torch-idiom" and word in cause["message"]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "statement",
    ["np.ones((2, 2, 2, 2)).transpose(0, 2, 1)", "np.float(1)", "_mean(x, dim=-1)", "x.lenght"],
)
def test_another_error_is_not_blamed_on_torch(grade, statement):
    graded = grade("01", with_first_line(statement) + "def _mean(x, axis): ...\n")
    assert graded.report["verdict"] == "fail" and graded.causes == []


@pytest.mark.parametrize("statement", ["x.unsqueeze(0)", "mx.mean(x, dim=-1)"])
def test_a_torch_habit_gets_the_word_of_mlx(grade, statement):
    pytest.importorskip("mlx.core")
    source = f"import mlx.core as mx\ndef rms_norm(x, w, eps=1e-6):\n    return {statement}\n"
    [cause] = grade("01", source, "--track", "mlx", "--only", "rms_norm 2D").report["diagnoses"]
    assert cause["id"] == "torch-idiom" and "MLX has" in cause["message"]


def test_a_failing_warm_grade_never_imports_torch(grade):
    grade("03", solution("03"))
    program = (
        "import runpy, sys\n"
        "class Watch:\n"
        "    def find_spec(name, *_): assert not name.startswith('torch.'), name\n"
        "sys.meta_path.insert(0, Watch); runpy.run_module('grader', run_name='__main__')"
    )
    source = sample("03", "wrong-cumsum-of-logits")
    assert grade("03", source, command=(sys.executable, "-c", program)).report["located"]
