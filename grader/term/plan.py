"""term.toml: the modules that count, and the rules for each."""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from grader.classroom.dates import read_date
from grader.classroom.tables import read_text
from grader.core.errors import UsageError
from grader.core.text import listed, one_line

OF_TERM = ("roster", "adjustments", "timezone", "late_percent_per_day", "owners", "modules")
OF_MODULE = (
    *("results", "weight", "due", "late_percent_per_day"),
    *("out_of", "assignment", "prefix", "owners"),
)
LARGEST = 10**6


@dataclass(frozen=True)
class Module:
    number: str
    results: list[Path]
    weight: Decimal
    due: datetime | None
    late_percent_per_day: Decimal
    out_of: Decimal | None
    assignment: str  # its title in Canvas
    prefix: str  # of the clones' names
    owners: dict[str, list[str]]  # whose a hand-in is, where the roster cannot tell
    timezone: tzinfo | None

    @property
    def zone(self) -> tzinfo | None:
        """Of a time that names none."""
        return self.timezone or (self.due.tzinfo if self.due else None)


@dataclass(frozen=True)
class Plan:
    path: Path
    roster: Path | None
    adjustments: Path | None
    modules: list[Module]


def read_plan(path: Path) -> Plan:
    try:
        settings = tomllib.loads(read_text(path), parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: {one_line(str(error))}") from None
    term = _Settings(path, "", settings, OF_TERM)
    tables, modules = term.table("modules"), dict[str, Module]()
    for key in tables.values:
        module = _module(module_number(key), tables.table(key, OF_MODULE), term)
        if modules.setdefault(module.number, module) is not module:
            raise tables.error(key, f"names module {module.number} a second time")
    if not any(module.weight for module in modules.values()):
        raise UsageError(f"{path} needs a table such as [modules.01], with a weight above 0")
    roster, adjustments = (term.file(key) for key in ("roster", "adjustments"))
    return Plan(path, roster, adjustments, [modules[number] for number in sorted(modules)])


def module_number(name: str) -> str:
    """A spreadsheet turns 01 into 1."""
    return one_line(name.partition("-")[0].zfill(2))


def _module(number: str, table: _Settings, term: _Settings) -> Module:
    timezone = term.timezone("timezone")
    results = [table.path.parent / Path(one).expanduser() for one in table.texts("results")]
    if not results:
        raise table.error("results", "is missing; it names the OUT of the module's batch")
    for folder in results:
        if not folder.is_dir():
            raise table.error("results", f"names {folder}, which is not a folder")
    if table.values.get("out_of") == 0:
        raise table.error("out_of", "must be above 0")
    owners = (term.table("owners"), table.table("owners"))
    rate = table if "late_percent_per_day" in table.values else term
    return Module(
        number,
        results,
        weight=table.number("weight", default=1),
        due=table.date("due", timezone),
        late_percent_per_day=rate.number("late_percent_per_day", largest=100),
        out_of=table.number("out_of") or None,
        assignment=table.text("assignment"),
        prefix=table.text("prefix"),
        owners={name: one.texts(name) for one in owners for name in one.values},
        timezone=timezone,
    )


class _Settings:
    """One table of the file. Each error names its key in full."""

    def __init__(
        self, path: Path, above: str, values: dict[str, Any], known: Collection[str] = ()
    ) -> None:
        self.path, self._above, self.values = path, above, values
        for key in values:
            if known and key not in known:
                raise self.error(key, f"is not a setting; here there are {listed(known)}")

    def error(self, key: str, complaint: str) -> UsageError:
        return UsageError(f"{self.path}: {one_line(self._above + key)} {complaint}")

    def table(self, key: str, known: Collection[str] = ()) -> _Settings:
        if not isinstance(values := self.values.get(key, {}), dict):
            raise self.error(key, "must be a table")
        return _Settings(self.path, f"{self._above}{key}.", values, known)

    def text(self, key: str) -> str:
        if not isinstance(value := self.values.get(key, ""), str):
            raise self.error(key, "must be text in quotation marks")
        return value

    def texts(self, key: str) -> list[str]:
        value = self.values.get(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(one, str) and one.isprintable() for one in values):
            raise self.error(key, "must be text in quotation marks, or a list of such texts")
        return values

    def file(self, key: str) -> Path | None:
        if key not in self.values:
            return None
        if not (path := self.path.parent / Path(self.text(key)).expanduser()).is_file():
            raise self.error(key, f"names {one_line(str(path))}, which is not a file")
        return path

    def number(self, key: str, default: int = 0, largest: int = LARGEST) -> Decimal:
        value = self.values.get(key, default)
        if type(value) not in (int, Decimal) or not 0 <= float(value) <= largest:
            raise self.error(key, f"must be a number from 0 to {largest:,}")
        return Decimal(value)

    def timezone(self, key: str) -> tzinfo | None:
        try:
            return ZoneInfo(self.text(key)) if key in self.values else None
        except ZoneInfoNotFoundError, ValueError, OSError:
            raise self.error(key, 'must be the name of a zone, such as "Europe/Berlin"') from None

    def date(self, key: str, timezone: tzinfo | None) -> datetime | None:
        if key not in self.values:
            return None
        if not (date := read_date(str(self.values[key]))):
            raise self.error(key, "must be a date, such as 2027-02-01T23:59:00+03:00")
        if not date.tzinfo and not timezone:
            raise self.error(
                key, "has no zone; write it as 2027-02-01T23:59:00+03:00, or set timezone"
            )
        return date if date.tzinfo else date.replace(tzinfo=timezone)
