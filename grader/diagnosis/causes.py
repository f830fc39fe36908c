"""Which known mistakes the learner's outputs match. It looks at behaviour, never at source."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from grader.core.result import Diagnosis
from grader.diagnosis.clues import constant_factor
from grader.module import compare
from grader.module.evidence import Observation
from grader.module.form import HALF_PRECISION
from grader.reference.answer import Likeness, padded

WELL_SUPPORTED = 3  # matching calls; fewer may be degenerate, where many mistakes give the same
MATCHES_PER_DOUBT = 4  # at extreme values, two spellings of one mistake may round apart
PLAIN_EFFECT = 10  # tolerances: a mistake that moves a result so far cannot go unnoticed
MATCHING_SHARE = 0.1  # of its own effect: how near a mistake has to come to the learner's values
EXTREME = 30  # times larger or smaller than an argument usually is
FLOAT32_SLACK = 1e-5  # of the largest value

# A loss of precision cannot be reproduced bit for bit. It is recognised by errors of the right
# size on nearly all the calls where it would show.
ROUGH_LEAST, ROUGH_MOST = 1 / 30, 10
ROUGH_SHARE = 0.7
ROUGH_LEAST_CALLS = 2
HALF_PRECISION_ERRORS = {"float16": (5e-5, 2.5e-3), "bfloat16": (4e-4, 2e-2)}  # max_rel

Calls = set[Observation]


class Merit(NamedTuple):
    """Ranks candidates. More is better, and each field only breaks the ties of those before it."""

    is_precise: bool  # not rough
    newly_explained: int
    minus_dodged: int
    same_nans: int


@dataclass(eq=False, repr=False)
class Candidate:
    """One form of a known mistake, and how each call bears on it."""

    diagnosis: Diagnosis
    rough: bool = False
    active: Calls = field(default_factory=set)  # it changes the result
    matched: Calls = field(default_factory=set)  # it gives the learner's values
    matched_nan: Calls = field(default_factory=set)  # it has NaNs, and the rest fits
    broke: Calls = field(default_factory=set)  # neither gives any values
    contradicted: Calls = field(default_factory=set)  # both are wrong, in different ways
    dodged: Calls = field(default_factory=set)  # it would fail, but the learner passes
    same_nans: int = 0  # failing calls on which it puts NaN just where the learner does

    @property
    def explained(self) -> Calls:
        return self.matched | self.matched_nan | self.broke

    def merit(self, unexplained: Calls) -> Merit:
        newly_explained = len(self.explained & unexplained)
        return Merit(not self.rough, newly_explained, -len(self.dodged), self.same_nans)


def recognise(observations: Sequence[Observation]) -> list[Candidate]:
    """The fewest mistakes that explain one exercise's failing calls, best first."""
    unexplained = {one for one in observations if one.problem}
    if not unexplained:
        return []
    weighed = _weigh(observations)
    candidates = [one for one in weighed if _is_credible(one, weighed, unexplained)]
    candidates += filter(_is_credible_roughly, _half_precision(observations))
    chosen = []
    while useful := [c for c in candidates if (c.matched | c.matched_nan) & unexplained]:
        best = max(useful, key=lambda candidate: candidate.merit(unexplained))
        chosen.append(best)
        unexplained -= best.explained
    return chosen


def _is_credible(candidate: Candidate, all_weighed: list[Candidate], failing: Calls) -> bool:
    """It has to account for the learner's values wherever no second mistake is at work."""
    if candidate.rough:
        return _is_credible_roughly(candidate)
    support = candidate.matched | candidate.matched_nan
    if not support:
        return False
    second_mistakes = [
        other
        for other in all_weighed
        if not other.rough and _holds_apart_from(other, candidate.active)
    ]
    overlaid: Calls = set().union(*(other.active for other in second_mistakes))
    if len(candidate.contradicted - overlaid) * MATCHES_PER_DOUBT > len(support):
        return False
    if len(candidate.dodged) > len(support) and not _matches_ordinary_values(candidate):
        return False
    if not candidate.matched:
        with_nan = sum(
            bool(one.likeness and np.isnan(one.likeness.numbers).any()) for one in failing
        )
        return not candidate.dodged and 2 * len(candidate.matched_nan) > with_nan
    # Unlike floats, exact results such as ids can agree by chance.
    is_exact = not any(one.error and one.error.bound for one in candidate.matched)
    if is_exact and len(candidate.dodged) >= len(candidate.matched):
        return False
    # Matches on calls with few ids count for nothing against a miss on a call with many.
    telling = [one.is_telling for one in support]
    if is_exact and not any(telling) and any(one.is_telling for one in candidate.contradicted):
        return False
    strays = {one for one in failing if one.likeness} - candidate.active - support - overlaid
    return len(candidate.matched) >= WELL_SUPPORTED or len(strays) < len(candidate.matched)


def _holds_apart_from(candidate: Candidate, calls: Calls) -> bool:
    doubts = len(candidate.contradicted - calls) + len(candidate.dodged)
    return len(candidate.matched - calls) >= max(WELL_SUPPORTED, MATCHES_PER_DOUBT * doubts)


def _matches_ordinary_values(candidate: Candidate) -> bool:
    """A mistake in one branch shows on values like those that the other branches get right.
    On extreme values, quite different mistakes give the same result."""
    peaks: dict[str, list[float]] = {}
    for one in candidate.dodged:
        for name, array in one.call.arrays.items():
            peaks.setdefault(name, []).append(compare.peak(array))
    usual = {name: sorted(some)[len(some) // 2] for name, some in peaks.items()}
    return any(
        all(
            usual[name] / EXTREME <= compare.peak(array) <= usual[name] * EXTREME
            for name, array in one.call.arrays.items()
            if name in usual
        )
        for one in candidate.matched
    )


def _is_credible_roughly(candidate: Candidate) -> bool:
    return len(candidate.matched) >= max(ROUGH_LEAST_CALLS, ROUGH_SHARE * len(candidate.active))


def _weigh(observations: Sequence[Observation]) -> list[Candidate]:
    candidates: dict[int, Candidate] = {}
    for one in observations:
        changing = []
        for index, cause, advice, rough in one.answer.effects.variants:
            if index not in candidates:
                candidates[index] = Candidate(Diagnosis(cause, advice), rough)
            changing.append(candidates[index])
        _weigh_values(one, changing)
    for one in observations:
        for candidate in (candidates[i] for i in candidates.keys() & one.answer.effects.breaking):
            candidate.active.add(one)
            if not one.problem:
                candidate.dodged.add(one)
            else:
                (candidate.contradicted if one.likeness else candidate.broke).add(one)
    return [candidates[index] for index in sorted(candidates)]


def _weigh_values(one: Observation, candidates: list[Candidate]) -> None:
    if not candidates or (one.problem and not one.likeness):
        return
    atol, passes = one.atol, not one.problem
    for candidate, (effect, has_nan) in zip(candidates, one.answer.effects.shifts, strict=True):
        if has_nan or effect > atol:
            candidate.active.add(one)
            if passes and (has_nan or effect > PLAIN_EFFECT * atol):
                candidate.dodged.add(one)
    if one.problem and one.likeness:
        _weigh_failure(one, one.likeness, candidates)


def _weigh_failure(one: Observation, theirs: Likeness, candidates: list[Candidate]) -> None:
    details, shifts, atol = one.answer.details, one.answer.effects.shifts, one.atol
    predicted, right = details.predictions, one.answer.likeness
    got, truth = (padded(side.numbers, predicted.shape[1]) for side in (theirs, right))
    to_learner = compare.gaps(predicted, got)
    # Where a mistake gives NaN, its many spellings give all sorts of things.
    undefined = np.isnan(predicted)
    misses = np.where(undefined, 0, to_learner).max(axis=1, initial=0).tolist()
    same_nans = (undefined == np.isnan(got)).all(axis=1).tolist()
    is_finite = np.isfinite(got)
    error = compare.widest_gap(got, truth)
    for i, candidate in enumerate(candidates):
        (effect, has_nan), rounding = shifts[i], atol + FLOAT32_SLACK * details.peaks[i]
        if details.forms[i] != theirs.form:
            misses[i] = to_learner[i] = np.inf
        candidate.same_nans += same_nans[i]
        if candidate.rough:
            if effect > atol and ROUGH_LEAST < error / effect < ROUGH_MOST:
                candidate.matched.add(one)
        elif effect > atol and misses[i] <= min(MATCHING_SHARE * effect, rounding):
            candidate.matched.add(one)
        elif has_nan and compare.largest(to_learner[i][is_finite]) <= rounding:
            candidate.matched_nan.add(one)
        elif misses[i] > rounding and effect > PLAIN_EFFECT * atol:
            candidate.contradicted.add(one)


def _half_precision(observations: Sequence[Observation]) -> list[Candidate]:
    noisy = [
        {one for one in observations if _is_noise(one, *errors)}
        for errors in HALF_PRECISION_ERRORS.values()
    ]
    if max(map(len, noisy)) < ROUGH_LEAST_CALLS:
        return []
    compared = {one for one in observations if one.error and _is_rounded_float32(one)}
    if len(compared) <= WELL_SUPPORTED:
        return []
    return [Candidate(HALF_PRECISION, True, compared, some & compared) for some in noisy]


def _is_rounded_float32(one: Observation) -> bool:
    """Small whole numbers survive any precision, so they say nothing about it."""
    floats = (array for array in one.call.arrays.values() if array.dtype.kind == "f")
    if not one.problem and any(map(_fits_half_precision, floats)):
        return False
    return any(
        output.axes is not None
        and one.call.layout.dtypes[output.name] == np.float32
        and isinstance(expected, np.ndarray)
        and not _fits_half_precision(expected)
        for output, expected in zip(one.call.signature.gives, one.answer.outputs, strict=False)
    )


def _fits_half_precision(array: np.ndarray) -> bool:
    return np.array_equal(array, array.astype(np.float16))


def _is_noise(one: Observation, least: float, most: float) -> bool:
    if not (one.error and least < one.error.max_rel < most):
        return False
    return not (one.problem and constant_factor(one.problem.mismatches[0]))
