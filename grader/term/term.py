"""The whole term: every student's marks, and what the instructor should know about them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from statistics import mean, median

from grader.classroom.tables import spreadsheet
from grader.core.text import counted, listed
from grader.term import slips
from grader.term.adjustments import Adjustment, read_adjustments
from grader.term.batches import BatchFolder
from grader.term.marks import NO_TIME, REPLACED, Final, final_mark, shown, weighted_mean
from grader.term.owners import Owners, roster_of_results
from grader.term.people import Person, read_roster
from grader.term.plan import Module, Plan

LINES_PRINTED = 20  # of each list; the page has them all
MISTAKES_SHOWN = 5
NAMES_SHOWN = 5


@dataclass(frozen=True)
class Transcript:
    person: Person
    marks: list[Final]  # in the order of the modules
    so_far: Decimal | None
    total: Decimal | None


@dataclass(frozen=True)
class Column:
    """One module for the whole class."""

    module: Module
    owners: Owners
    marks: dict[Person, Final]

    @property
    def states(self) -> Counter[str]:
        return Counter(mark.state for mark in self.marks.values())

    @property
    def mean(self) -> Decimal | None:
        values = [mark.value for mark in self.marks.values() if mark.value is not None]
        return round(mean(values), 1) if values else None

    @property
    def mistakes(self) -> list[tuple[str, int]]:
        counts = (batch.gradebook.mistakes for batch in self.owners.batches)
        return sum(counts, Counter()).most_common(MISTAKES_SHOWN)

    def names_with(self, caveat: str) -> str:
        names = [str(person) for person, mark in self.marks.items() if mark.caveat == caveat]
        if rest := names[NAMES_SHOWN:]:
            names[NAMES_SHOWN:] = [f"{len(rest):,} more"]
        return listed(names)


class Term:
    def __init__(self, plan: Plan) -> None:
        self.modules = plan.modules
        given = read_roster(plan.roster) if plan.roster else None
        batches = {
            module.number: [BatchFolder(folder, module) for folder in module.results]
            for module in plan.modules
        }
        self.roster = given or roster_of_results(plan, batches)
        adjustments, self.remarks = read_adjustments(plan, self.roster)
        self.columns = []
        for module in plan.modules:
            owners, marks = Owners(plan, module, batches[module.number], self.roster), {}
            for person in self.roster.people:
                adjustment = adjustments.get((person, module.number)) or Adjustment()
                marks[person] = final_mark(person, module, owners, adjustment)
                self.remarks += slips.in_score(adjustment, module, owners.batches)
            self.remarks += slips.in_settings(module, marks.values())
            self.columns.append(Column(module, owners, marks))
        self.students = list(map(self._student, self.roster.people))

    def _student(self, person: Person) -> Transcript:
        marks = [column.marks[person] for column in self.columns]
        so_far = weighted_mean(marks, self.modules)
        pairs = zip(marks, self.modules, strict=True)
        is_whole = all(mark.value is not None for mark, module in pairs if module.weight)
        return Transcript(person, marks, so_far, so_far if is_whole else None)

    def sum_of(self, student: Transcript) -> str:
        """The total, written out."""
        pairs = zip(student.marks, self.modules, strict=True)
        terms = [f"{shown(one.weight)} × {shown(mark.value)}" for mark, one in pairs if one.weight]
        return (
            f"({' + '.join(terms)}) / {shown(sum((one.weight for one in self.modules), Decimal()))}"
        )

    @property
    def headline(self) -> str:
        totals = [student.total for student in self.students if student.total is not None]
        size = f"{counted(len(self.students), 'student')}, {counted(len(self.modules), 'module')}"
        figures = f"; mean {mean(totals):.1f}, median {median(totals):.1f}" if totals else ""
        return f"{size}, {len(totals):,} with a total{figures}"

    @property
    def lists(self) -> dict[str, list[str]]:
        """By title, those that are not empty."""
        strays = [str(stray) for column in self.columns for stray in column.owners.strays]
        lists = {
            "Hand-ins in doubt (say whose they are under [owners])": strays,
            "Open marks": [
                f"{person}, module {column.module.number}: {' '.join(mark.steps)}"
                for column in self.columns
                for person, mark in column.marks.items()
                if mark.state == "open"
            ],
            "Times": list(self._on_times()),
            "Remarks": self.remarks,
        }
        return {title: lines for title, lines in lists.items() if lines}

    def _on_times(self) -> Iterator[str]:
        for column in self.columns:
            module = f"Module {column.module.number}"
            if column.module.late_percent_per_day and not column.module.due:
                yield f"{module} has no due date, and so no penalty."
            caveats = Counter(mark.caveat for mark in column.marks.values() if mark.caveat)
            for caveat, count in caveats.items():
                whose = f": {column.names_with(caveat)}" if caveat in (NO_TIME, REPLACED) else ""
                yield f"{module}: {counted(count, 'hand-in')} {caveat}{whose}."
            if waiting := column.states["waiting"]:
                students = counted(waiting, "student")
                yield f"{module}: waiting for {students}; their due date follows the batch."

    def as_text(self) -> str:
        lines = [self.headline]
        for title, items in self.lists.items():
            lines += ["", title, *(f"  {item}" for item in items[:LINES_PRINTED])]
            if rest := items[LINES_PRINTED:]:
                lines.append(f"  and {len(rest):,} more, which index.html lists")
        return "\n".join(lines) + "\n"

    def as_csv(self) -> str:
        numbers = [module.number for module in self.modules]
        rows = [["student", "id", *numbers, "total", "so_far", "email", "note"]]
        for student in self.students:
            person, marks = student.person, list(zip(numbers, student.marks, strict=True))
            values = [*(mark.value for mark in student.marks), student.total, student.so_far]
            notes = [f"{number} {mark.state}" for number, mark in marks if mark.state != "graded"]
            rows.append(
                [person.name, person.id, *map(shown, values), person.email, "; ".join(notes)]
            )
        return spreadsheet(rows)

    def explained_as_csv(self) -> str:
        rows = [["student", "id", "module", "weight", "mark", "state", "how"]]
        for student in self.students:
            for module, mark in zip(self.modules, student.marks, strict=True):
                about = [
                    student.person.name,
                    student.person.id,
                    module.number,
                    shown(module.weight),
                ]
                rows.append([*about, shown(mark.value), mark.state, " ".join(mark.steps)])
        return spreadsheet(rows)
