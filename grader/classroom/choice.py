"""Which of a student's files is the submission. A doubt is reported, never settled silently."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from grader.classroom.download import Entry, Refused
from grader.sandbox import limits
from grader.text import listed, one_line

ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".rar", ".7z")
# In a clone these hold the course's own files, released solutions among them.
COURSE_FOLDERS = {"solutions", "modules", "grader", "labs", "engine", "scripts", "tests"}
# What browsers, file managers and Canvas add to a name that is taken.
COPY_MARKS = re.compile(
    r"( ?\(\d+\)|-\d+|-[0-9a-f]{8}-[0-9a-f-]{27}|( -)? copy( \d+)?)+(?=\.py$|$)"
)


class NoChoice(Exception):
    def __init__(self, verdict: str, reason: str) -> None:
        super().__init__(reason)
        self.verdict = verdict


@dataclass(frozen=True)
class Choice:
    name: str
    source: bytes
    notes: list[str]


def plain_name(name: str) -> str:
    return COPY_MARKS.sub("", name.casefold())


def choose(files: list[Entry], wanted: str, course_files: Collection[str]) -> Choice:
    """`course_files` are the names of all starters, so that another module's is never taken."""
    clones = {file.parts[:-2] for file in files if file.parts[-2:-1] == ("starter",)}
    clones |= {file.parts[:-1] for file in files if file.parts[-1] == "Makefile"}
    own = [file for file in files if not _is_the_courses(file, clones)]
    refused = [f"{_name(file)} {file.refusal}" for file in own if file.refusal]
    notes = [f"refused: {reason}" for reason in refused[:3]]

    candidates = [file for file in own if plain_name(file.parts[-1]) == wanted]
    if not candidates:
        candidates = [file for file in own if _could_be_renamed(file.parts[-1], course_files)]
        if len(own) > 1 and candidates:
            notes.append(f"no {wanted}, so {_name(candidates[0])} was graded")
    if not candidates and refused:
        raise NoChoice("refused", "; ".join(refused[:3]))
    if not candidates:
        raise NoChoice("missing", _what_is_there(own, wanted))

    source = _read(candidates[0])
    if len(candidates) > 1:
        names = listed(map(_name, candidates[:5]))
        if any(_read(other) != source for other in candidates[1:]):
            raise NoChoice("ambiguous", f"{names} differ, and each could be the submission")
        notes.append(f"{names} are identical")
    return Choice(_name(candidates[0]), source, notes)


def _is_the_courses(file: Entry, clones: set[tuple[str, ...]]) -> bool:
    folders = enumerate(file.parts[:-1])
    return any(name in COURSE_FOLDERS and file.parts[:depth] in clones for depth, name in folders)


def _could_be_renamed(name: str, course_files: Collection[str]) -> bool:
    name = plain_name(name)
    return (
        name.endswith(".py") and name not in course_files and not name.startswith(("test_", "__"))
    )


def _what_is_there(files: list[Entry], wanted: str) -> str:
    if not files:
        return f"no {wanted}: nothing was handed in"
    packed = any(file.parts[-1].lower().endswith(ARCHIVES) for file in files)
    advice = " (unpack the archive there and run again)" if packed else ""
    return f"no {wanted}, only {listed(map(_name, files[:5]))}{advice}"


def _read(file: Entry) -> bytes:
    try:
        return file.read(limits.SOURCE_BYTES)
    except Refused as refusal:
        raise NoChoice("refused", f"{_name(file)} {refusal}") from None


def _name(file: Entry) -> str:
    return one_line("/".join(file.parts), 200)
