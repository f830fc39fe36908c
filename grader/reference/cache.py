"""Expected values, kept on disk so that a warm run never imports torch."""

import hashlib
import importlib.util
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import FunctionType
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from grader.core import values, wire
from grader.core.call import Call
from grader.core.errors import BadDeclaration, GraderFault
from grader.core.files import read_quickly, write_atomically
from grader.core.garbage import never_collected
from grader.core.paths import PACKAGE
from grader.core.values import Handle
from grader.reference.answer import Answer
lazy from grader.reference import answering, torch_side

# All the code that decides what an entry holds, apart from the module's own.
ENTRY_MAKERS = ("reference/*.py", "core/call.py", "core/values.py", "core/wire.py")
CHECKSUM_BYTES = 4  # at the end of each file


class OracleMissing(GraderFault):
    """torch cannot be imported. A check is skipped for it; any other work has to stop."""


@cache
def torch_version() -> str | None:
    """Read from torch's own files, since importing it takes over a second."""
    with suppress(OSError, ValueError, ImportError):
        if (spec := importlib.util.find_spec("torch")) and spec.origin:
            text = Path(spec.origin).with_name("version.py").read_text()
            return found[1] if (found := re.search(r"__version__ = '(.+)'", text)) else None
    return None


class Oracle:
    def __init__(self, module: Path, folder: Path | None) -> None:
        """`module` holds oracle.py. With no `folder`, answers are kept in memory only."""
        self._module, self._folder = module, folder
        self._answers: dict[str, Answer] = {}
        self._keys: WeakKeyDictionary[Call, str] = WeakKeyDictionary()
        self._worked_out: dict[str, wire.Message] = {}  # parts that were not on disk
        self.misses = 0
        self._salt = hashlib.sha256(f"{torch_version()}".encode())
        ours = (path for pattern in ENTRY_MAKERS for path in sorted(PACKAGE.glob(pattern)))
        for path in (*sorted(module.glob("*.py")), *ours):
            self._salt.update(path.read_bytes())

    @cached_property
    def reference(self) -> torch_side.Reference:
        if torch_version() is None:
            raise OracleMissing("needs torch, which is not installed")
        try:
            with never_collected():
                reference = torch_side.Reference  # this imports torch
        except (ImportError, OSError) as error:
            raise OracleMissing(f"torch does not load: {error}") from error
        return reference(self._module)

    def answer(self, call: Call, expected: str = "") -> Answer:
        """`expected` names the exception that the check expects, if any."""
        return self.recall(call) or self._keep(call, self._work_out(call, expected))

    def recall(self, call: Call) -> Answer | None:
        """The answer, if it can be had without torch."""
        if answer := self._answers.get(key := self._key(call)):
            return answer
        return self._keep(call, entry) if (entry := self._read(key)) else None

    def _keep(self, call: Call, entry: wire.Message) -> Answer:
        key, outputs = self._key(call), values.unpack(entry["outputs"], lambda array: array)
        look_up = partial(self._look_up, call, Answer(outputs, entry["raised"]))
        self._answers[key] = Answer(outputs, entry["raised"], look_up)
        return self._answers[key]

    def _look_up(self, call: Call, right: Answer, part: str) -> wire.Message:
        name = f"{self._key(call)}-{part}"
        if name not in self._worked_out:
            if entry := self._read(name):
                return entry
            self._worked_out |= self._work_out_parts(call, right)
        return self._worked_out[name]

    def _work_out(self, call: Call, expected: str) -> wire.Message:
        right = answering.right_answer(self.reference, call, expected)
        self.misses += 1
        if self._folder:  # now, or the first failure would import torch
            self._work_out_parts(call, right)
        outputs = values.pack(right.outputs, lambda array: array)
        return self._write(self._key(call), {"outputs": outputs, "raised": right.raised})

    def _work_out_parts(self, call: Call, right: Answer) -> dict[str, wire.Message]:
        effects, details = answering.for_diagnosis(self.reference, call, right)
        key = self._key(call)
        parts = {f"{key}-effects": effects._asdict(), f"{key}-details": details._asdict()}
        return {name: self._write(name, part) for name, part in parts.items()}

    def _key(self, call: Call) -> str:
        """It covers the arguments and, for an object, all the calls before."""
        if not (key := self._keys.get(call)):
            digest = self._salt.copy()
            before = self._key(call.history[-1]) if call.history else ""
            what = [call.exercise.name, call.method, before, call.target, *call.named]
            tree = values.pack([*what, *call.named.values()], partial(_identify, digest.update))
            digest.update(ascii(tree).encode())
            key = self._keys[call] = digest.hexdigest()
        return key

    def _read(self, key: str) -> wire.Message | None:
        if self._folder is None:
            return None
        try:
            stored = read_quickly(f"{self._folder}/{key}")
        except OSError:
            return None
        entry = memoryview(stored)[:-CHECKSUM_BYTES]
        if not entry or _checksum(key, entry) != stored[-CHECKSUM_BYTES:]:
            return None
        tree_size, _ = wire.HEADER.unpack_from(entry)
        return wire.decode(tree_size, entry[wire.HEADER.size :])

    def _write(self, key: str, entry: wire.Message) -> wire.Message:
        if self._folder:
            stored = b"".join(wire.encode(entry))
            with suppress(OSError):  # a cache that cannot be written costs only time
                write_atomically(self._folder / key, stored + _checksum(key, stored))
        return entry


def _identify(absorb: Callable[[Any], None], leaf: Any) -> Any:
    """An array's numbers go to `absorb`. A function is known by its name, since the salt covers
    the text of the module."""
    match leaf:
        case np.ndarray() if wire.carries(leaf):
            absorb(leaf.ravel())
            return {wire.dtype_name(leaf): leaf.shape}
        case np.generic():
            return leaf.item()
        case Handle():
            return {"object": leaf.number}
        case partial():
            parts = [leaf.func, leaf.args, leaf.keywords]
            return {"partial": values.pack(parts, partial(_identify, absorb))}
        case type() | FunctionType() if "<" not in leaf.__qualname__:
            return {"name": leaf.__qualname__}
    raise BadDeclaration(
        f"the oracle's answer cannot be kept for an argument like {leaf!r:.60}; a function has to "
        "stand at the top level of its file, or be a functools.partial of such a one"
    )


def _checksum(key: str, entry: bytes | memoryview) -> bytes:
    return zlib.crc32(entry, zlib.crc32(key.encode())).to_bytes(CHECKSUM_BYTES)
