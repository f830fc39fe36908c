"""Sorts the failing rows by root cause, so that each cause is told once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from grader.core.result import WRONG, Diagnosis, Problem
from grader.diagnosis.causes import Candidate, recognise
from grader.diagnosis.idioms import torch_idiom
from grader.diagnosis.inquiry import Row
from grader.module.evidence import Observation

ONLY_SOMETIMES = " Your code does this on some calls only, so look at its special cases."


@dataclass(eq=False, repr=False)
class Group:
    problem: Problem
    diagnosis: Diagnosis | None
    rows: list[Row] = field(default_factory=list)
    explained: set[Observation] | None = None  # the calls that a known mistake accounts for

    @property
    def functions(self) -> set[str]:
        return {name for row in self.rows for name in row.evidence.functions}

    @property
    def is_scored(self) -> bool:
        return any(row.check.points for row in self.rows)


def by_cause(
    rows: Sequence[Row], calls: Mapping[str, Sequence[Observation]], track: str
) -> list[Group]:
    """The likeliest cause comes first. `calls` are all that were observed, by exercise."""
    rows = sorted(rows, key=lambda row: not row.check.points)  # optional rows come last
    mistakes = _known_mistakes(rows, calls)
    explained = {row for group in mistakes for row in group.rows}
    evident: dict[Diagnosis, Group] = {}
    unknown: list[Group] = []
    withheld = []  # rows that failed nothing themselves, but wait for right values
    for row in rows:
        if not (problem := row.result.problem):
            continue
        if cause := problem.cause or torch_idiom(problem, track):
            evident.setdefault(cause, Group(problem, cause)).rows.append(row)
        elif not row.evidence.problem:
            withheld.append(row)
        elif problem.status in WRONG and row not in explained:
            if not (group := _related(row, problem, [*mistakes, *unknown])):
                unknown.append(group := Group(problem, None))
            group.rows.append(row)
    for group in unknown:
        group.diagnosis = _suspect(group, rows)

    # A broken rule explains a time-out better than the other way round.
    by_status = sorted(evident.values(), key=lambda group: group.problem.status != "fail")
    groups = sorted([*mistakes, *by_status, *unknown], key=lambda group: not group.is_scored)
    for row in withheld:
        if row.result.problem and (group := _related(row, row.result.problem, groups)):
            group.rows.append(row)
    return groups


def _known_mistakes(rows: Sequence[Row], calls: Mapping[str, Sequence[Observation]]) -> list[Group]:
    broken = {
        one.call.exercise.name for some in calls.values() for one in some if _fails_alone(one)
    }
    # Exact results agree by chance, so those that come through a broken function prove nothing.
    tainted = {
        one
        for row in rows
        for one in row.evidence.observations
        if one.atol == 0 and broken.intersection(row.check.builds_on) - {one.call.exercise.name}
    }
    found = [
        candidate
        for name, observations in calls.items()
        for candidate in recognise(
            [o for o in observations if o not in tainted and not _classes(o) & (broken - {name})]
        )
    ]
    groups: dict[str, Group] = {}
    for candidate in sorted(found, key=_remoteness):
        diagnosis, explained = candidate.diagnosis, candidate.explained
        if len(candidate.dodged) > len(candidate.matched) and not candidate.rough:
            diagnosis = Diagnosis(diagnosis.id, diagnosis.message + ONLY_SOMETIMES)
        for row in rows:
            for one in row.evidence.observations:
                if one in explained and one.problem:
                    group = groups.setdefault(
                        diagnosis.id, Group(one.problem, diagnosis, [], set())
                    )
                    group.explained = (group.explained or set()) | explained
                    if row not in group.rows:
                        group.rows.append(row)
                    break
    return list(groups.values())


def _remoteness(candidate: Candidate) -> tuple[bool, ...]:
    is_optional = any(one.call.exercise.stepping_stone for one in candidate.explained)
    return is_optional, bool(candidate.dodged), candidate.rough


def _classes(one: Observation) -> set[str]:
    """A function that is handed a broken object says nothing about itself."""
    return {handle.exercise for handle in one.call.objects}


def _fails_alone(one: Observation) -> bool:
    return bool(one.problem) and _classes(one) <= {one.call.exercise.name}


def _related(row: Row, problem: Problem, groups: list[Group]) -> Group | None:
    """A group about the same code. If the row has a cause of its own, the next run shows it."""
    involved = row.evidence.functions | set(row.check.builds_on)
    for group in groups:
        same_line = problem.frames and problem.frames[-1:] == group.problem.frames[-1:]
        if same_line or involved & group.functions:
            return group
    return None


def _suspect(group: Group, rows: Sequence[Row]) -> Diagnosis | None:
    """The cause that all the failing rows name, if the function has passed an ordinary row."""
    suspects = {row.check.suspect for row in group.rows}
    ordinary = (row for row in rows if not row.check.suspect and not row.evidence.is_about_method)
    passes = any(
        not row.result.problem and row.evidence.functions & group.functions for row in ordinary
    )
    return suspects.pop() if len(suspects) == 1 and passes and group.problem.wrong_values else None
