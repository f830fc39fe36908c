"""A decoder with the keys and values of many sequences, which it runs as one packed batch."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from itertools import starmap
from typing import NamedTuple

import numpy as np

from engine.decoder import Attend, Decoder

BLOCK_SIZE = 16

# Takes a layer's number, and the k and v of the whole batch. Returns each sequence's `attend`.
Attends = Callable[[int, np.ndarray, np.ndarray], list[Attend]]


class Chunk(NamedTuple):
    sequence: int
    ids: list[int]
    logits: int  # for how many of its last tokens they are wanted


def blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK_SIZE)


class Memory(ABC):
    """The engine's is paged. The last lab has another, to show batching without pages."""

    def __init__(self, decoder: Decoder, blocks: int) -> None:
        self.decoder, self.blocks = decoder, blocks
        self.lengths: dict[int, int] = {}  # of the open sequences

    def cached(self, tokens: list[int]) -> int:
        """How many of them a new sequence would not have to compute."""
        return 0

    def free_blocks(self) -> int:
        return self.blocks_beside(self.lengths)

    def blocks_beside(self, lengths: Mapping[int, int]) -> int:
        """Those that sequences of these lengths leave over, even if they share none."""
        return self.blocks - sum(map(blocks_for, lengths.values()))

    @abstractmethod
    def open(self, sequence: int, tokens: list[int], longest: int) -> None:
        """It begins with those of the tokens that are cached, and will grow to `longest`."""

    @abstractmethod
    def rewind(self, sequence: int, length: int) -> None: ...

    @abstractmethod
    def close(self, sequence: int) -> None: ...

    @abstractmethod
    def _make_room(self, chunks: list[Chunk]) -> Attends: ...

    def forward(self, chunks: list[Chunk]) -> list[np.ndarray]:
        """Adds each chunk to its sequence, and returns the logits (chunk.logits, V) of each."""
        decoder, parts = self.decoder, self.decoder.parts
        starts = [self.lengths[chunk.sequence] for chunk in chunks]
        packed = parts.pack([chunk.ids for chunk in chunks], starts)
        ids, positions, offsets, lengths = (np.asarray(one, np.int64) for one in packed)
        rotate, attends = decoder.rotation(positions), self._make_room(chunks)
        self.lengths.update(
            zip((chunk.sequence for chunk in chunks), lengths.tolist(), strict=True)
        )

        def attend(layer: int, q: np.ndarray, k: np.ndarray, v: np.ndarray) -> np.ndarray:
            k = rotate(k)
            return np.asarray(
                parts.packed_attention(rotate(q), k, v, offsets, attends(layer, k, v))
            )

        counts = [chunk.logits for chunk in chunks]
        layers = [partial(attend, layer) for layer in range(decoder.model.shape.layers)]
        logits = decoder.forward(ids, layers, parts.logit_rows(offsets, counts))
        return np.split(logits, np.cumsum(counts[:-1], dtype=int))


class PagedMemory(Memory):
    """The arrays are here, and your PagedCache says which of their blocks are whose."""

    def __init__(self, decoder: Decoder, blocks: int, claimed: bool = False) -> None:
        super().__init__(decoder, blocks)
        self._tables = decoder.parts.paged_cache(blocks, BLOCK_SIZE)
        self._by_slot = decoder.new_cache(blocks * BLOCK_SIZE)
        layers, _, kv_heads, _, head_dim = self._by_slot.shape
        if claimed:
            self._by_slot.fill(np.nan)
        self._by_block = self._by_slot.reshape(layers, 2, kv_heads, blocks, BLOCK_SIZE, head_dim)
        self._pools = [tuple(layer) for layer in self._by_block]
        self._rows = [tuple(layer) for layer in self._by_slot]

    def free_blocks(self) -> int:
        return int(self._tables.free_blocks())

    def cached(self, tokens: list[int]) -> int:
        return int(self._tables.cached(tokens))

    def open(self, sequence: int, tokens: list[int], longest: int) -> None:
        self.lengths[sequence] = BLOCK_SIZE * len(self._tables.open(sequence, tokens))

    def rewind(self, sequence: int, length: int) -> None:
        if not 0 <= length <= self.lengths[sequence]:
            raise ValueError(f"cannot rewind {self.lengths[sequence]} tokens to {length}")
        self._tables.rewind(sequence, int(length))
        self.lengths[sequence] = int(length)

    def close(self, sequence: int) -> None:
        self._tables.close(sequence)
        del self.lengths[sequence]

    def _make_room(self, chunks: list[Chunk]) -> Attends:
        parts, attention = self.decoder.parts, self.decoder.attention
        places, tables = [], []
        for sequence, ids, _ in chunks:
            blocks, copies = self._tables.append(sequence, ids)
            # Nothing is forked, but a block that rejected drafts had filled can be shared.
            for old, new in copies:
                self._by_block[:, :, :, new] = self._by_block[:, :, :, old]
            table = np.array(blocks, np.int64)
            start = self.lengths[sequence]
            places.append(parts.slots(table, np.arange(start, start + len(ids)), BLOCK_SIZE))
            tables.append((table, start + len(ids)))
        slots, paged = _as_index(np.concatenate(places).tolist()), parts.paged_attention

        def attends(layer: int, k: np.ndarray, v: np.ndarray) -> list[Attend]:
            (key_rows, value_rows), (keys, values) = self._rows[layer], self._pools[layer]
            key_rows[:, slots], value_rows[:, slots] = k, v

            def through(table: np.ndarray, length: int) -> Attend:
                return lambda q, k, v: paged(q, keys, values, table, length, attention)

            return list(starmap(through, tables))

        return attends


def _as_index(slots: list[int]) -> slice | np.ndarray:
    """NumPy writes through a slice several times as fast."""
    first, end = slots[0], slots[0] + len(slots)
    return slice(first, end) if slots == list(range(first, end)) else np.array(slots, np.int64)
