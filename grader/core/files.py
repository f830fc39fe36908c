"""Writing files without losing any."""

import hashlib
import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
lazy import fcntl  # Windows has none, and building a package imports this file

from grader.core.errors import UsageError

DRAFT = re.compile(r"(\.\d+)+\.draft")  # the name of a file until it is whole
NEVER_OURS = {".git", ".venv", ".cache", "__pycache__"}


def read_quickly(path: str) -> bytes:
    """For hundreds of small files: three times as quick as through a Path."""
    with io.FileIO(path) as file:
        return file.readall()


def write_atomically(path: Path, content: str | bytes) -> None:
    """A reader sees the old file or the new one, never a part."""
    write_together({path: content})


def write_together(files: Mapping[Path, str | bytes], *, private: bool = False) -> None:
    """Replaces the files in order, once all are drafted, so that a full disk replaces none."""
    drafts = {path: path.with_name(f".{os.getpid()}.{i}.draft") for i, path in enumerate(files)}
    opener = partial(os.open, mode=0o600 if private else 0o666)
    try:
        for path, content in files.items():
            if not path.parent.is_dir():
                path.parent.mkdir(parents=True, exist_ok=True)
            with _blaming(path), open(drafts[path], "wb", opener=opener) as draft:
                draft.write(content.encode() if isinstance(content, str) else content)
        for path in files:
            with _blaming(path):
                drafts[path].replace(path)
            del drafts[path]
    finally:
        for left in drafts.values():
            with suppress(OSError):
                left.unlink()


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """The error of a full disk names no file, and the others name the draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Makes the folder if need be, and keeps other commands from writing to it."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another command is writing to {folder}") from None
        yield
    finally:
        os.close(lock)


def files_in(folder: Path) -> Iterator[Path]:
    """At any depth, apart from what git and Python keep for themselves."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - NEVER_OURS)
        yield from filter(Path.is_file, (Path(parent, name) for name in sorted(names)))


def remove_drafts(folder: Path) -> None:
    """Those that a killed command left."""
    for path in files_in(folder):
        if DRAFT.fullmatch(path.name):
            path.unlink()


def fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_empty(folder: Path) -> bool:
    """Whether it is safe to fill: absent, or holding only what git, Finder and a failure leave."""
    return not folder.exists() or all(
        path.name == ".git" or _is_litter(path) for path in folder.iterdir()
    )


def _is_litter(path: Path) -> bool:
    if path.is_dir() and not path.is_symlink():
        return all(map(_is_litter, path.iterdir()))
    return path.name == ".DS_Store" or bool(DRAFT.fullmatch(path.name))
