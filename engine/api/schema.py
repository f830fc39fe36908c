"""The bodies that the API takes, and its errors. What it cannot honour is refused by name."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from grader.core.text import one_line

MOST_STOPS, LONGEST_STOP = 16, 256
# Parameters of OpenAI's that this server lacks, and the value with which each changes nothing.
NEUTRAL: dict[str, Any] = {
    "n": 1,
    "best_of": 1,
    "echo": False,
    "suffix": "",
    "store": False,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "logit_bias": {},
    "tools": [],
    "tool_calls": [],
    "annotations": [],
    "top_logprobs": 0,
    "response_format": {"type": "text"},
}

# Or each of a long list's errors is described.
type Items[T] = Annotated[list[T], Field(fail_fast=True)]
Count = Annotated[int, Field(ge=1, lt=2**31)]
Stop = Annotated[str, Field(min_length=1, max_length=LONGEST_STOP)]


class Refusal(Exception):
    def __init__(
        self, message: str, param: str | None = None, code: str | None = None, status: int = 400
    ) -> None:
        self.status = status
        kinds = {429: "rate_limit_error", 500: "server_error", 503: "server_error"}
        kind = kinds.get(status, "invalid_request_error")
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _without_idle_parameters(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if not _is_idle(name, value)}


def _is_idle(name: str, value: Any) -> bool:
    # In a completion, a logprobs of 0 asks for something, and 0 == False.
    return value is None or value == NEUTRAL.get(name) or (name == "logprobs" and value is False)


class StreamOptions(Strict):
    include_usage: bool = False


class Body(Strict):
    model: str | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] = 1
    top_p: Annotated[float, Field(ge=0, le=1)] = 1
    top_k: Count | None = None  # not OpenAI's, but most servers have it
    seed: Annotated[int, Field(ge=-(2**63), lt=2**64)] | None = None
    stop: Stop | Annotated[Items[Stop], Field(max_length=MOST_STOPS)] = []
    max_tokens: Count | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    user: str | None = None  # only a label
    tool_choice: Literal["none", "auto"] = "none"  # there are never any tools

    @property
    def stops(self) -> list[str]:
        return [self.stop] if isinstance(self.stop, str) else self.stop

    @property
    def limit(self) -> int | None:
        return self.max_tokens

    @classmethod
    def read(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body.removeprefix("\N{BYTE ORDER MARK}".encode()))
        except ValidationError as invalid:
            raise _explained(invalid) from None


class TextPart(Strict):
    type: Literal["text"]
    text: str


class Message(Strict):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | Items[TextPart]

    def for_template(self) -> dict[str, str]:
        parts = [self.content] if isinstance(self.content, str) else [p.text for p in self.content]
        return {"role": self.role.replace("developer", "system"), "content": "".join(parts)}


class ChatBody(Body):
    messages: Annotated[Items[Message], Field(min_length=1)]
    max_completion_tokens: Count | None = None

    @property
    def limit(self) -> int | None:
        return min(filter(None, (self.max_completion_tokens, self.max_tokens)), default=None)


class CompletionBody(Body):
    prompt: str | Items[int] | Items[str] | Items[Items[int]]
    max_tokens: Count = 16  # as at OpenAI

    def only_prompt(self) -> Any:
        """Text, or a list of token ids."""
        if isinstance(self.prompt, str) or all(isinstance(one, int) for one in self.prompt):
            return self.prompt
        if len(self.prompt) > 1:
            message = "prompt: send one prompt in each request; they are batched."
            raise Refusal(message, "prompt", "invalid_value")
        return self.prompt[0]


def _explained(invalid: ValidationError) -> Refusal:
    # A value that fits no member of a union has an error for each. The deepest says the most.
    errors = invalid.errors(include_url=False, include_input=False)
    errors = [one for one in errors if one["loc"][:1] == errors[0]["loc"][:1]]
    error = max(errors, key=lambda one: (len(one["loc"]), not one["type"].endswith("_type")))
    if not error["loc"]:
        return Refusal(f"The body must be a JSON object: {error['msg']}.")
    # The members of a union are in the path too, under names such as `str` or `list[int]`.
    first, *rest = map(str, error["loc"])
    path = [
        first,
        *(step for step in rest if step != "str" and "[" not in step and "-" not in step),
    ]
    param = one_line(".".join(path), 100)
    if error["type"] == "extra_forbidden":
        unless = f", except as {NEUTRAL[first]!r}" if param in NEUTRAL else ""
        return Refusal(f"{param} is not supported{unless}.", param, "unsupported_parameter")
    return Refusal(f"{param}: {error['msg']}.", param, "invalid_value")
