"""Messages as bytes: a MessagePack tree, then its raw arrays. Decoding runs no code."""

import struct
from typing import Any

import msgpack
import numpy as np

DTYPES = (
    *("float16", "float32", "float64", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
)
HEADER = struct.Struct("<II")  # the sizes of the tree and of all that follows the header
MAX_TREE_BYTES = 2**20
LONGEST_LIST = 2**15  # room for it is made as soon as its length is read
ANY_TEXT = "surrogatepass"
SMALL_BYTES = 2**16
ALIGNMENT = 8

Message = dict[str, Any]
Encoded = list[bytes | memoryview]

# Asking NumPy for a dtype's name takes longer than all the rest of a small message.
_TYPES = {name: np.dtype(name) for name in DTYPES}
_NAMES = {dtype: name for name, dtype in _TYPES.items()}


def carries(array: np.ndarray) -> bool:
    return array.dtype in _NAMES


def dtype_name(array: np.ndarray) -> str:
    return _NAMES[array.dtype]


def dtype_named(name: str) -> np.dtype:
    return _TYPES[name]


def same_bits(one: np.ndarray, other: np.ndarray) -> bool:
    """As numbers, NaN would differ from itself."""
    if one.shape != other.shape or one.dtype != other.dtype:
        return False
    if one.nbytes <= SMALL_BYTES:  # ten times quicker than asking NumPy
        return one.tobytes() == other.tobytes()
    bits = f"u{one.itemsize}"
    if one.flags.c_contiguous and other.flags.c_contiguous and one.nbytes % 8 == 0:
        one, other, bits = one.ravel(), other.ravel(), "u8"
    return bool((one.view(bits) == other.view(bits)).all())


def encode(message: Message) -> Encoded:
    """A small message in one piece; a large one in several, so that no array is copied."""
    buffers: Encoded = []

    def describe(value: np.ndarray | int) -> Message:
        if isinstance(value, int):  # wider than MessagePack's 64 bits
            return {"$int": str(value)}
        buffers.append(value.ravel().data.cast("B") if value.size else b"")
        buffers.append(bytes(-value.nbytes % ALIGNMENT))
        return {"$array": _NAMES[value.dtype], "shape": value.shape}

    tree = msgpack.packb(message, default=describe, unicode_errors=ANY_TEXT, buf_size=256)
    size = len(tree) + (padding := -len(tree) % ALIGNMENT) + sum(map(len, buffers))
    pieces = [HEADER.pack(len(tree), size) + tree + bytes(padding), *buffers]
    return pieces if size > SMALL_BYTES else [b"".join(pieces)]


def decode(tree_size: int, body: bytearray | memoryview) -> Message:
    """Raises ValueError for anything that `encode` could not have made."""
    offset = tree_size

    def restore(item: Message) -> Any:
        nonlocal offset
        if "$array" not in item:
            return int(item["$int"]) if "$int" in item else item
        if len(item["shape"]) > 32:
            raise ValueError("not a shape")
        offset += -offset % ALIGNMENT
        # NumPy refuses to leave the body.
        array = np.ndarray(item["shape"], _TYPES[item["$array"]], body, offset)
        offset += array.nbytes
        return array

    if tree_size > MAX_TREE_BYTES:
        raise ValueError("too much besides the arrays")
    try:
        tree = msgpack.unpackb(
            body[:tree_size],
            object_hook=restore,
            unicode_errors=ANY_TEXT,
            max_array_len=LONGEST_LIST,
            max_ext_len=0,
        )
        return dict(tree)
    except (TypeError, KeyError, OverflowError) as error:
        raise ValueError("not a message") from error
