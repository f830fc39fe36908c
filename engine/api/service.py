"""Between the two threads: HTTP's, which brings requests, and the loop's, which answers them."""

import asyncio
import queue
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, NoReturn

from engine.api.schema import Body, Refusal
from engine.batching.loop import Loop
from engine.request import Request
from engine.sampler import Sampler
from engine.text import Transcriber, Vocabulary

GREEDY_BELOW = 1e-5  # dividing by a smaller temperature could overflow
LEAST_TOP_P = 1e-9  # OpenAI allows 0, for the likeliest token alone


class Answer:
    """The loop's thread writes it, and HTTP's reads it."""

    def __init__(self, service: Service, prompt: list[int], limit: int, body: Body) -> None:
        parts = self._parts = service.loop.memory.decoder.parts
        temperature = body.temperature if body.temperature >= GREEDY_BELOW else 0
        seed = None if body.seed is None else body.seed % 2**64
        top_p = None if body.top_p == 1 else max(body.top_p, LEAST_TOP_P)
        sampler = Sampler(parts, temperature, body.top_k, top_p, seed)
        self.request = Request(prompt, limit, sampler, self._hear)
        self._transcriber = Transcriber(parts, service.vocabulary, limit, body.stops)
        self._http = asyncio.get_running_loop()
        self._news: asyncio.Queue[tuple[str, str | None] | Refusal] = asyncio.Queue()
        self.reason: str | None = None

    @property
    def usage(self) -> dict[str, Any]:
        prompt, completion = len(self.request.prompt), self._transcriber.completion_tokens
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "prompt_tokens_details": {"cached_tokens": self.request.reused},
        }

    async def texts(self) -> AsyncIterator[str]:
        """Until `reason` is set. What has piled up since the last one comes as one."""
        text = ""
        while not self.reason:
            if isinstance(news := await self._news.get(), Refusal):
                raise news
            text, self.reason = text + news[0], news[1]
            if text and (self.reason or self._news.empty()):
                yield text
                text = ""

    def abandon(self, why: Refusal) -> None:
        """From either thread. The loop frees its blocks before the next step."""
        self.request.is_cancelled = True
        self._tell(why)

    def summary(self) -> str:
        request, count = self.request, self._transcriber.completion_tokens
        line = f"{len(request.prompt):,} tokens in ({request.reused:,} cached), {count:,} out"
        line += f", {self._transcriber.reason or 'cancelled'}"
        ttft, tpot = self._parts.latencies(request.arrival, request.times[:count], [1] * count)
        for name, seconds in (("TTFT", ttft), ("TPOT", tpot)):
            line += "" if seconds is None else f", {name} {1000 * seconds:,.1f} ms"
        if request.drafted:
            line += f", {request.accepted:,} of {request.drafted:,} drafts accepted"
        return line

    def _hear(self, tokens: list[int], reason: str | None) -> None:
        text = self._transcriber.text_of(tokens, reason)
        if self._transcriber.reason:
            self.request.is_cancelled = True  # after a stop string, the loop would go on
        if text or self._transcriber.reason:
            self._tell((text, self._transcriber.reason))

    def _tell(self, news: tuple[str, str | None] | Refusal) -> None:
        with suppress(RuntimeError):  # HTTP has shut down
            self._http.call_soon_threadsafe(self._news.put_nowait, news)


class Service:
    def __init__(self, loop: Loop, vocabulary: Vocabulary, most: int) -> None:
        """most: the requests that may wait or run at once"""
        self.loop, self.vocabulary, self._most = loop, vocabulary, most
        self._arrivals: queue.SimpleQueue[Answer] = queue.SimpleQueue()
        self._open: set[Answer] = set()  # HTTP's thread adds, and the loop's removes
        self.health = self._health()

    def require_room(self) -> None:
        # One that has ended gives up its place at once, before the loop has dropped it.
        if sum(not one.request.is_cancelled for one in list(self._open)) >= self._most:
            message = f"The server has {self._most} requests already. Try again soon."
            raise Refusal(message, code="queue_full", status=429)

    def begin(self, prompt: list[int], limit: int, body: Body) -> Answer:
        self.require_room()
        self._open.add(answer := Answer(self, prompt, limit, body))
        self._arrivals.put(answer)
        return answer

    def run(self) -> NoReturn:
        """Only this thread calls your cache and your scheduler."""
        taken: list[Answer] = []
        while True:
            while not taken or not self._arrivals.empty():
                taken.append(self._arrivals.get())
                self.loop.submit(taken[-1].request)
            self.loop.step()
            unfinished = set(self.loop.requests.values())
            for answer in [one for one in taken if one.request not in unfinished]:
                taken.remove(answer)
                self._open.remove(answer)
                print(answer.summary(), file=sys.stderr)
            self.health = self._health()

    def abandon_all(self, why: Refusal) -> None:
        for answer in list(self._open):
            answer.abandon(why)

    def _health(self) -> dict[str, int]:
        memory = self.loop.memory
        return {
            "running": len(memory.lengths),
            "waiting": len(self.loop.requests) - len(memory.lengths),
            "blocks": memory.blocks,
            "free_blocks": memory.free_blocks(),
        }
