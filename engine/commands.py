"""What the user sees: the model's text on standard output, and all else on standard error."""

import io
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator

from engine import speed
from engine.assembly import Engine
from engine.checkpoint import Checkpoint
from engine.readiness import Inventory
from engine.request import STOP, Request
from engine.sampler import Sampler
from engine.template import ChatTemplate, Message
from engine.text import Transcriber, Vocabulary
from grader.core.errors import UsageError
from grader.core.text import counted

CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # a model can write terminal escapes
CONVERSATION_TOKENS = 2048  # that module 04's cache starts with; it doubles when it is full


def generate(options: Namespace, inventory: Inventory) -> None:
    checkpoint = Checkpoint(options.model)
    text = "The capital of France is" if options.prompt is None else options.prompt
    prompt = checkpoint.encode(text)
    if len(prompt) + options.tokens > checkpoint.context:
        raise UsageError(
            f"a prompt of {len(prompt):,} tokens and {options.tokens:,} more do not fit in this "
            f"model's context of {checkpoint.context:,}"
        )
    speaker = Speaker(options, inventory, checkpoint, len(prompt) + options.tokens)
    show(text)
    answer = speaker.say(prompt)
    if answer.reason == STOP:
        tell(
            f"The model ended the text after {counted(len(answer.tokens), 'token')}.",
            "To ask an instruction-tuned model something, use `make chat`.\n",
        )
    bandwidth = options.bandwidth * 1e9 if options.bandwidth else speed.measured_bandwidth()
    tell(speed.beside_the_ceiling(answer, checkpoint.shape, inventory.precision, bandwidth))


def chat(options: Namespace, inventory: Inventory) -> None:
    checkpoint = Checkpoint(options.model)
    template = checkpoint.chat_template()
    if options.prompt is None:
        speaker = Speaker(options, inventory, checkpoint)
        converse(speaker, checkpoint, template)
    else:
        prompt = _chat_prompt(checkpoint, template, [{"role": "user", "content": options.prompt}])
        Speaker(options, inventory, checkpoint, len(prompt) + options.tokens).reply(prompt)


def converse(speaker: Speaker, checkpoint: Checkpoint, template: ChatTemplate) -> None:
    messages: list[Message] = []
    for line in _typed_lines():
        asked = [*messages, {"role": "user", "content": line}]
        try:
            answer = speaker.reply(_chat_prompt(checkpoint, template, asked))
        except UsageError as error:
            tell(f"That message is left out: {error}.")
            continue
        said = checkpoint.tokenizer.decode(answer.tokens)
        messages = [*asked, {"role": "assistant", "content": said}]
        tell("")


class Speaker:
    """Loads the model, says whose parts run it, and streams its answers."""

    def __init__(
        self, options: Namespace, inventory: Inventory, checkpoint: Checkpoint, longest: int = 0
    ) -> None:
        """longest: the tokens of the longest text to come, if that is known"""
        self._checkpoint, self._limit = checkpoint, options.tokens
        self._speculates = bool(options.draft)
        engine = Engine(options, inventory, checkpoint)
        self._parts, self._vocabulary = engine.parts, Vocabulary(checkpoint.tokenizer)
        settings = {k: getattr(options, k) for k in ("temperature", "top_k", "top_p", "seed")}
        self._sampler = Sampler(engine.parts, **settings)
        how = ", ".join(f"{name.upper()}={value}" for name, value in settings.items())
        if self._sampler.is_greedy:
            how = f"greedy{inventory.until('sampler')}"
        tell(*engine.credits(), how, "")
        # A conversation gets what fits easily. It takes up only the blocks that it uses.
        tokens = min(longest or engine.decoder.tokens_that_fit() // 3, checkpoint.context)
        room = 0 if longest else CONVERSATION_TOKENS
        self._runner = engine.loop(tokens) if engine.is_batched else engine.solo(room)

    def say(self, prompt: list[int]) -> Request:
        _require_room(prompt, self._runner.longest)
        limit = min(self._limit, self._runner.longest - len(prompt))
        text_of = self._transcription(prompt, limit)
        request = Request(prompt, limit, self._sampler, lambda *news: show(text_of(*news)))
        self._runner.run([request])
        show("\n")
        tell("")
        if self._speculates and not request.drafted:
            tell("Nothing was drafted.")
        return request

    def reply(self, prompt: list[int]) -> Request:
        answer = self.say(prompt)
        if answer.reason != STOP:
            cause = "TOKENS allows" if len(answer.tokens) == self._limit else "the context holds"
            length = counted(len(answer.tokens), "token")
            tell(f"The answer is cut off after {length}: {cause} no more.")
        tell(speed.summary(answer))
        return answer

    def _transcription(self, prompt: list[int], limit: int) -> Callable[..., str]:
        if self._parts.text_stream:
            return Transcriber(self._parts, self._vocabulary, limit).text_of
        as_text = self._checkpoint.text_after(prompt)
        return lambda tokens, reason: "".join(map(as_text, tokens))


def show(text: str) -> None:
    print(CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text), end="", flush=True)


def tell(*lines: str) -> None:
    print(*lines, sep="\n", file=sys.stderr)


def _chat_prompt(checkpoint: Checkpoint, template: ChatTemplate, asked: list[Message]) -> list[int]:
    # The template writes the special tokens itself, so the tokeniser must add none.
    prompt = checkpoint.encode(template.render(asked), add_special_tokens=False)
    _require_room(prompt, checkpoint.context)
    return prompt


def _require_room(prompt: list[int], context: int) -> None:
    if len(prompt) >= context:
        raise UsageError(
            f"a conversation of {len(prompt):,} tokens leaves no room for an answer in a "
            f"context of {context:,}"
        )


def _typed_lines() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="surrogateescape")  # for the tokeniser to refuse
    if is_typed := sys.stdin.isatty():
        tell("Type a message and press Enter. Ctrl-D ends the conversation.\n")
    while True:
        print("> " if is_typed else "", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if message := line.removeprefix("\N{BYTE ORDER MARK}").strip():
            yield message
