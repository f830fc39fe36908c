"""Gives each hand-in to its student, or else says whose marks are in doubt."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from grader.core.text import listed, one_line
from grader.term.batches import BatchFolder, HandIn
from grader.term.people import Person, Roster, is_named_as_in_canvas
from grader.term.plan import Module, Plan


@dataclass(frozen=True)
class Stray:
    hand_in: HandIn
    why: str

    def __str__(self) -> str:
        return f"{self.hand_in.mark.slug} in {self.hand_in.batch.folder}: {self.why}"


def roster_of_results(plan: Plan, batches: Mapping[str, Sequence[BatchFolder]]) -> Roster:
    """Two hand-ins of one batch are from two students, even if they share a name."""
    roster = Roster()
    for module in plan.modules:
        for batch in batches[module.number]:
            people = [one.who for one in batch.hand_ins if _named_owners(one, module) is None]
            roster.add([who for who in people if not roster.matching(who)])
    roster.people.sort(key=lambda person: (person.name.casefold(), person.id))
    return roster


def _named_owners(hand_in: HandIn, module: Module) -> list[str] | None:
    names = (hand_in.mark.slug, hand_in.mark.name, hand_in.who.name)
    return next((module.owners[name] for name in names if name in module.owners), None)


class Owners:
    """Of one module's hand-ins."""

    def __init__(
        self, plan: Plan, module: Module, batches: list[BatchFolder], roster: Roster
    ) -> None:
        self._where, self._module, self._roster = f"{plan.path}, owners", module, roster
        self._on_roster = set(roster.people)
        self.batches = batches
        self.work: dict[Person, list[HandIn]] = defaultdict(list)
        self.strays: list[Stray] = []
        self.doubts: dict[Person, str] = {}  # why it is not known what they handed in
        self._nobodys: list[HandIn] = []  # could be from anyone who seems to have no work
        self._may_be_teams: list[HandIn] = []
        self._set_aside: dict[Person, HandIn] = {}
        for batch in batches:
            self._share_out(batch)
        self.participants = {batch: self._participants(batch) for batch in batches}
        self._sources = {one.who.source for batch in batches for one in batch.hand_ins}
        self._has_canvas_ids = any(
            one.who.canvas_id and one.who.canvas_id == person.canvas_id
            for person, work in self.work.items()
            for one in work
        )

    def _share_out(self, batch: BatchFolder) -> None:
        for hand_in in batch.hand_ins:
            for person in self._owners(hand_in):
                if twin := next((one for one in self.work[person] if one.batch is batch), None):
                    both = f"{twin.mark.slug} and {hand_in.mark.slug}"
                    self.doubts[person] = f"{both} are both this student's"
                    self.strays.append(Stray(hand_in, f"{person} also has {twin.mark.slug}"))
                self.work[person].append(hand_in)
        for hand_in in batch.set_aside:
            self._set_aside |= dict.fromkeys(self._roster.matching(hand_in.who), hand_in)

    def _owners(self, hand_in: HandIn) -> list[Person]:
        who = hand_in.who
        if (named := _named_owners(hand_in, self._module)) is not None:
            people = (self._roster.the_one_called(name, self._where) for name in named)
            return list(dict.fromkeys(people))
        found = [who] if who in self._on_roster else self._roster.matching(who)
        if len(found) > 1:
            self.strays.append(Stray(hand_in, self._why_several(who, found)))
            self.doubts |= dict.fromkeys(found, f"{hand_in.mark.slug} matches several students")
            return []
        if not found:
            self.strays.append(Stray(hand_in, self._why_nobody(who)))
            self._nobodys.append(hand_in)
        elif who.source == found[0].source == "canvas" and not is_named_as_in_canvas(
            found[0], who.name
        ):
            # Canvas files a team's work under the team's name and one member's id.
            self.strays.append(Stray(hand_in, f"it counts for {found[0]}, but may be a team's"))
            self._may_be_teams.append(hand_in)
        return found

    def _why_several(self, who: Person, found: list[Person]) -> str:
        named = self._roster.namesakes(who) if who.source else []
        if named and (others := [one for one in found if one not in named]):
            return (
                f"it has the name of {listed(named[:5])}, but the id or address of "
                f"{listed(others[:5])}; is the roster right?"
            )
        return f"it matches {listed(found[:5])}"

    def _why_nobody(self, who: Person) -> str:
        why = "it matches nobody on the roster"
        if not who.source and not self._module.prefix:
            for separator in re.finditer("[-_]", who.name):
                prefix, login = who.name[: separator.end()], who.name[separator.end() :]
                if self._roster.called(login):
                    return f'{why}, but would with prefix = "{one_line(prefix)}"'
        return why

    def _participants(self, batch: BatchFolder) -> dict[Person, str]:
        """Each student's row in the batch's worksheet, where exactly one is theirs."""
        own = {
            person: one.participant
            for person, work in self.work.items()
            for one in work
            if one.batch is batch and one.participant
        }
        members = Counter(own.values())  # a team's id can equal that of one member's row
        own = {person: id for person, id in own.items() if members[id] == 1}
        others = [
            (found[0], id)
            for id, who in batch.participants.items()
            if members[id] != 1 and len(found := self._roster.matching(who)) == 1
        ]
        rows = Counter(person for person, _ in others)
        return {person: id for person, id in others if rows[person] == 1} | own

    def reasons_to_expect_work(self, person: Person) -> Iterator[str]:
        """Why a student without a hand-in may have handed something in all the same."""
        if earlier := self._set_aside.get(person):
            yield f"{earlier.mark.slug} was graded once, but was not in the last download"
        for batch, rows in self.participants.items():
            if batch.worksheet and person in rows and batch.worksheet.submitted(rows[person]):
                yield "Moodle's worksheet shows a submission that was not in the download"
        for hand_in in self._may_be_teams:
            yield f"{hand_in.mark.slug} may be the work of a team"
        for hand_in in self._nobodys:
            if not self._is_ruled_out(person, hand_in.who):
                yield f"{hand_in.mark.slug} matches nobody, and may be this student's"
        if not self._roster.is_given and person.source not in self._sources:
            yield "this batch is from another source, and there is no roster to match the two"

    def _is_ruled_out(self, person: Person, who: Person) -> bool:
        ids_differ = bool(self._has_canvas_ids and who.canvas_id and person.canvas_id)
        return ids_differ and not is_named_as_in_canvas(person, who.name)
