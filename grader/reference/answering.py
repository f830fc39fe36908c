"""Works out the answer to a call, with torch."""

from typing import Any

import numpy as np

from grader.core import limits, values, wire
from grader.core.call import Call
from grader.core.errors import BadDeclaration, GraderFault
from grader.core.result import kinds_of
from grader.core.signature import Output
from grader.reference.answer import (
    BROKEN,
    Answer,
    Details,
    Effects,
    Likeness,
    likeness,
    likeness_of_exception,
    padded,
)
lazy from grader.reference.torch_side import Reference, Variant

LARGEST_WITH_STEPS = 20_000  # numbers in the arguments


def for_diagnosis(reference: Reference, call: Call, right: Answer) -> tuple[Effects, Details]:
    truth = right.likeness
    changed: dict[Variant, Likeness] = {}
    breaking = []
    for variant in reference.variants_of(call):
        if not (result := _predicted(reference, call, variant, right.raised)):
            breaking.append(variant.index)
        elif result.form != truth.form or not np.array_equal(result.numbers, truth.numbers):
            changed[variant] = result
    width = max(one.numbers.size for one in (truth, *changed.values()))
    rows = [padded(one.numbers, width) for one in changed.values()]
    predictions = np.reshape(rows, (len(rows), width))
    stepwise = not call.method and not right.raised and call.exercise.name in reference.stepwise
    effects = Effects(
        variants=[(v.index, v.mistake.id, v.mistake.advice, v.mistake.rough) for v in changed],
        shifts=[_effect(one, truth) for one in changed.values()],
        breaking=breaking,
    )
    return effects, Details(
        peaks=np.abs(predictions).max(axis=1, where=np.isfinite(predictions), initial=0).tolist(),
        forms=[one.form for one in changed.values()],
        predictions=predictions,
        steps=reference.steps(call) if stepwise and call.size <= LARGEST_WITH_STEPS else [],
    )


def _effect(predicted: Likeness, truth: Likeness) -> tuple[float, bool]:
    undefined = np.isnan(predicted.numbers)
    if predicted.form != truth.form:
        return np.inf, bool(undefined.any())
    moved = ~undefined & (predicted.numbers != truth.numbers)
    furthest = np.abs(predicted.numbers[moved] - truth.numbers[moved]).max(initial=0)
    return np.inf if np.isnan(furthest) else float(furthest), bool(undefined.any())


def right_answer(reference: Reference, call: Call, expected: str) -> Answer:
    """`expected` names the exception that the check expects, if any."""
    try:
        result = reference.compute(call)
    except GraderFault:
        raise
    except Exception as error:
        if expected in kinds_of(error):
            return Answer([], expected)
        raise BadDeclaration(f"the oracle raises {error!r} on {call}") from error
    if expected:
        raise BadDeclaration(f"a check expects {expected} from {call}, but the oracle raises none")
    return Answer(_as_outputs(call, result))


def _predicted(
    reference: Reference, call: Call, variant: Variant, expected: str
) -> Likeness | None:
    try:
        return likeness(_as_outputs(call, reference.compute(call, variant)))
    except Exception as error:
        name = type(error).__name__
        is_broken = isinstance(error, (*BROKEN, BadDeclaration)) and name != expected
        return None if is_broken else likeness_of_exception(name)


def _as_outputs(call: Call, result: Any) -> list[Any]:
    gives = call.signature.gives
    results = list(result) if len(gives) > 1 and isinstance(result, tuple | list) else [result]
    if len(results) != len(gives):
        raise BadDeclaration(
            f"the oracle gives {len(results)} results for {call}, not {len(gives)}"
        )
    outputs = [_as_output(call, *pair) for pair in zip(gives, results, strict=True)]
    arrays = values.leaves(outputs)
    if not all(isinstance(array, np.ndarray) and wire.carries(array) for array in arrays):
        raise BadDeclaration(f"the oracle's result for {call} is of a type that cannot be sent")
    return outputs


def _as_output(call: Call, output: Output, value: Any) -> Any:
    if output.axes is None or (value is None and output.optional):
        return values.plain(value)
    array, dtype = np.asarray(value), call.layout.dtypes[output.name]
    if not call.layout.has_shape(output, array.shape):
        raise BadDeclaration(
            f"the oracle gives {output.name} the shape {array.shape} for {call}, "
            f"which is not the declared [{' '.join(output.axes)}]"
        )
    if array.size * dtype.itemsize > limits.RESULT_BYTES:
        most = limits.RESULT_BYTES // limits.MIB
        raise BadDeclaration(f"the result of {call} is over the limit of {most} MiB")
    # Rounding to float16 is part of such a result, not an error in it.
    return array.astype(dtype) if dtype == np.float16 else array
