"""A zip or a folder, as a flat list of entries. Nothing is written to disk or followed."""

import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from grader.classroom.archives import zip_members
from grader.classroom.entry import DEEPEST_PATH, LINK, Entry, composed, has_clutter
from grader.core.errors import UsageError

# Lists the entries, leaving out the clutter below so many levels of folders. Above that a name
# such as `venv` may be a student's, and only the roster can tell which level the students are on.
Listing = Callable[[int], list[Entry]]


@contextmanager
def opened(source: Path) -> Iterator[Listing]:
    if source.is_dir():
        yield lambda levels: list(_walk(source, (), levels))
        return
    try:
        archive = zipfile.ZipFile(source, metadata_encoding="utf-8")
    except zipfile.BadZipFile, NotImplementedError:
        raise UsageError(f"{source} is neither a folder nor a whole zip file") from None
    except UnicodeDecodeError:
        raise UsageError(
            f"the names in {source} are not UTF-8, so students' names would be garbled; "
            "unpack it on the system that made it, and give the folder"
        ) from None
    with archive:
        yield partial(_without_clutter, zip_members(archive))


def files_of_one_student(folder: Path) -> list[Entry]:
    return [entry for entry in _walk(folder, (), levels=0) if not entry.is_folder]


def _without_clutter(members: list[Entry], levels: int) -> list[Entry]:
    kept = [member for member in members if not has_clutter(member.parts[levels:])]
    # A zip need not list its folders, and one that holds only clutter is still somebody's.
    folders = {member.parts[:levels] for member in members if member.parts[levels:]}
    return [*kept, *map(Entry, sorted(folders))]


def _walk(folder: Path, above: tuple[str, ...], levels: int) -> Iterator[Entry]:
    for item in sorted(os.scandir(folder), key=lambda item: item.name):
        parts, path = (*above, composed(item.name)), Path(item.path)
        if has_clutter(parts[levels:]):
            continue
        if item.is_symlink():
            yield Entry(parts, refusal=LINK)
        elif item.is_file():
            yield Entry(parts, partial(_head, path), item.stat().st_size)
        elif item.is_dir() and os.access(path, os.R_OK | os.X_OK) and len(parts) < DEEPEST_PATH:
            yield Entry(parts, on_disk=path)
            yield from _walk(path, parts, levels)
        else:
            yield Entry(parts, refusal="is not a readable file or folder")


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)
