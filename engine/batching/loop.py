"""The loop behind generate, chat and serve: plan a step, run it as one batch, choose tokens."""

import itertools
from collections.abc import Collection, Iterable

import numpy as np

from engine.batching.drafting import DraftModel, Lookup, as_cache
from engine.batching.memory import BLOCK_SIZE, Chunk, Memory
from engine.decoder import CHUNK_TOKENS
from engine.request import LENGTH, STOP, Request

# Drafts fill a step up to this many rows. Past that it is bound by arithmetic, and a row that is
# rejected costs as much as one that counts.
ROWS_WITH_DRAFTS = 16


class Loop:
    def __init__(
        self,
        memory: Memory,
        stops: Collection[int] = (),
        drafter: Lookup | DraftModel | None = None,
    ) -> None:
        self.memory, self._stops, self._drafter = memory, stops, drafter
        self.longest = min(memory.decoder.model.context, memory.blocks * BLOCK_SIZE)
        self.requests: dict[int, Request] = {}  # waiting or running
        self._parts = memory.decoder.parts
        self._scheduler = self._parts.scheduler(
            CHUNK_TOKENS, memory.blocks, BLOCK_SIZE, lambda n: memory.cached(self.requests[n].text)
        )
        self._numbers = itertools.count()
        self._gained: dict[int, int] = {}

    def run(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self.submit(request)
        while self.requests:
            self.step()

    def submit(self, request: Request) -> None:
        self.requests[number := next(self._numbers)] = request
        self._scheduler.add(number, len(request.prompt), request.limit)

    def step(self) -> None:
        for number in [n for n, request in self.requests.items() if request.is_cancelled]:
            self._remove(number)
        if chunks := self._with_drafts(self._plan()):
            for chunk, logits in zip(chunks, self.memory.forward(chunks), strict=True):
                if chunk.logits:
                    self._choose(chunk, logits)

    def _plan(self) -> list[Chunk]:
        work, preempted = self._scheduler.plan(self._gained)
        self._gained = {}
        for number in preempted:
            self._free(number)
        # Every prefix is claimed here, before any block is handed out, or it could be evicted.
        return [self._chunk(*map(int, item)) for item in work]

    def _chunk(self, number: int, start: int, count: int) -> Chunk:
        request = self.requests[number]
        text = request.text
        if number not in self.memory.lengths:
            self.memory.open(number, text[: start + 1], request.length + request.room)
            if not request.has_started:  # after a preemption it finds its own blocks
                request.reused, request.has_started = start, True
        if (cached := self.memory.lengths[number]) != start:
            raise RuntimeError(f"the plan starts after {start} tokens, but {cached} are cached")
        return Chunk(number, text[start : start + count], logits=int(start + count == len(text)))

    def _with_drafts(self, chunks: list[Chunk]) -> list[Chunk]:
        """Drafts get only the rows and the blocks that the plan leaves over."""
        if not self._drafter:
            return chunks
        lengths = dict(self.memory.lengths)
        for chunk in chunks:
            lengths[chunk.sequence] += len(chunk.ids)
        rows = ROWS_WITH_DRAFTS - sum(len(chunk.ids) for chunk in chunks)
        for index, (number, ids, wants_logits) in enumerate(chunks):
            blocks = self.memory.blocks_beside(lengths)
            left_in_last_block = -lengths[number] % BLOCK_SIZE
            most = min(rows, blocks * BLOCK_SIZE + left_in_last_block)
            if wants_logits and self.requests[number].tokens and most > 0:
                draft = self._drafter.draft(number, self.requests[number], most)
                chunks[index] = Chunk(number, ids + draft, 1 + len(draft))
                rows, lengths[number] = rows - len(draft), lengths[number] + len(draft)
        return chunks

    def _choose(self, chunk: Chunk, logits: np.ndarray) -> None:
        number, request = chunk.sequence, self.requests[chunk.sequence]
        if self._drafter and chunk.logits > 1:
            draft = chunk.ids[1 - chunk.logits :]
            verified = request.sampler.verify(draft, logits)
            request.drafted += len(draft)
            request.accepted += len(verified) - 1
            caches = [as_cache(self.memory, number), *self._drafter.caches(number)]
            tokens, reason = self._parts.end_round(
                verified, request.length, request.room, [*self._stops], caches
            )
        elif (token := request.sampler.choose(logits[0])) in self._stops:
            tokens, reason = [], STOP
        else:
            tokens, reason = [token], LENGTH if request.room == 1 else None
        if reason:
            self._remove(number)
        else:
            self._gained[number] = len(tokens)
        request.gain([*map(int, tokens)], reason)

    def _remove(self, number: int) -> None:
        self._scheduler.remove(number)
        self._free(number)
        self._gained.pop(number, None)
        del self.requests[number]

    def _free(self, number: int) -> None:
        if number in self.memory.lengths:
            self.memory.close(number)
        if self._drafter:
            self._drafter.close(number)
