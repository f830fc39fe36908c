"""Imports a module's own Python files, whose folders are not packages."""

import marshal
import sys
import types
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import source_hash
from pathlib import Path
from typing import cast

from grader.core.files import write_atomically


def load_file(path: Path) -> types.ModuleType:
    """For the course's own code."""
    module = types.ModuleType(f"course_{path.parent.name}_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses look themselves up here
    exec(_compiled(path), vars(module))
    return module


def _compiled(path: Path) -> types.CodeType:
    """Python's own cache goes by the second of the last change, and so can miss one. This goes by
    the text, so that the code is always what was fingerprinted."""
    source, kept = path.read_bytes(), path.parent / "__pycache__" / f"{path.stem}.course"
    stamp = source_hash(bytes(path) + source)
    with suppress(OSError, EOFError, ValueError, TypeError):
        if (stored := kept.read_bytes()).startswith(stamp):
            return cast(types.CodeType, marshal.loads(stored[len(stamp) :]))
    code = compile(source, path, "exec")
    with suppress(OSError):  # a cache that cannot be written costs only time
        if not sys.dont_write_bytecode:
            write_atomically(kept, stamp + marshal.dumps(code))
    return code


def load_in_order(folder: Path, names: Iterable[str]) -> dict[str, types.ModuleType]:
    """Those of the files that exist. Each can import the earlier ones by their bare names."""
    loaded: dict[str, types.ModuleType] = {}
    try:
        for name in names:
            if (path := folder / f"{name}.py").exists():
                loaded[name] = sys.modules[name] = load_file(path)
    finally:
        for name in loaded:
            del sys.modules[name]
    return loaded
