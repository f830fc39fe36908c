"""What `publish` remembers of a folder. It travels with each copy, where `make update` reads it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from grader.core.errors import UsageError
from grader.core.files import fingerprint, is_empty, write_atomically
from grader.core.paths import MANIFEST

ALL = "all"  # as `through`: every module, also those that the course gains later


@dataclass(frozen=True)
class Manifest:
    """What we wrote, by which it is told from what the instructor or a student wrote."""

    through: str | None = ALL  # the last module that is out; None if the folder does not say
    also: list[str] = field(default_factory=list)  # the folders of later ones that are out too
    released: list[str] = field(default_factory=list)  # the modules whose solutions are out
    url: str = ""  # where students fetch the next release
    files: dict[str, str] = field(default_factory=dict)  # hashes by path
    pending: dict[str, str] = field(default_factory=dict)  # what an unfinished run was writing

    @classmethod
    def parse(cls, content: bytes) -> Self | None:
        """None if it is damaged."""
        try:
            saved = json.loads(content)
            return cls(
                released=list(map(str, saved["released"])),
                files=dict(saved["files"]),
                pending=dict(saved.get("pending", {})),
                through=str(saved["through"]) if "through" in saved else None,
                also=list(map(str, saved.get("also", []))),
                url=str(saved.get("url", "")),
            )
        except ValueError, KeyError, TypeError:
            return None

    @classmethod
    def read(cls, folder: Path) -> Self:
        if is_empty(folder):
            return cls()
        if not (folder / MANIFEST).exists():
            raise UsageError(
                f"{folder} holds files that publish did not write; name a new or empty folder"
            )
        if manifest := cls.parse((folder / MANIFEST).read_bytes()):
            return manifest
        raise UsageError(
            f"{folder / MANIFEST} is damaged; restore it there with "
            f"`git checkout HEAD -- {MANIFEST}`, or name a new folder"
        )

    def write(self, folder: Path) -> None:
        saved = {"schema": 1, **asdict(self)}
        if not self.pending:
            del saved["pending"]
        write_atomically(folder / MANIFEST, json.dumps(saved, indent=1) + "\n")

    def knows(self, name: str, content: bytes) -> bool:
        return fingerprint(content) in (self.files.get(name), self.pending.get(name))

    @property
    def modules(self) -> set[str]:
        """The names of the folders in modules/."""
        return set(filter(None, map(module_of, self.files | self.pending)))


def module_of(name: str) -> str | None:
    """The module's folder in which a file lies."""
    match name.split("/"):
        case ["modules", folder, _, *_]:
            return folder
    return None
