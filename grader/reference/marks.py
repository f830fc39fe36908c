"""What an author marks in an oracle: its known mistakes, and its intermediate steps."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

Function = Callable[..., Any]


class Mistake(NamedTuple):
    id: str
    advice: str
    of: str
    ways: tuple[Function, ...]
    rough: bool


def mistake(
    *, of: Function, same_as: object = None, rough: bool = False, **choices: Sequence[Any]
) -> Callable[[Function], Mistake]:
    """Declares a wrong version of the oracle's function or class `of`.

    Its name is the id, and its docstring the advice.

    same_as: this is another form of that mistake, and shares its id and advice.
    rough: this is a loss of precision, so only the size of the error can be recognised.
    choices: further keyword arguments, with each value that learners are likely to pick.
    """

    def declare(function: Function) -> Mistake:
        picks = itertools.product(*choices.values())
        ways = tuple(partial(function, **dict(zip(choices, pick, strict=True))) for pick in picks)
        if isinstance(same_as, Mistake):
            return Mistake(same_as.id, same_as.advice, of.__name__, ways, rough)
        advice = " ".join((function.__doc__ or "").split())
        words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", function.__name__)
        return Mistake(words.lower(), advice, of.__name__, ways, rough)

    return declare


class Step:
    """An intermediate result, in each of the forms that learners are likely to give it.

    name: completes "... is", as in "each vector's mean square"
    forms: each is what the name says; none for the last step, which is the function's result
    instead: other quantities that do as well, by their own names; a tuple holds several forms
    after: the steps that it is computed from, if that is not just the one before it
    optional: correct code may well never compute it
    """

    def __init__(
        self,
        name: str,
        *forms: Any,
        instead: Mapping[str, Any] | None = None,
        after: Sequence[Step] | None = None,
        optional: bool = False,
    ) -> None:
        self.name, self.after, self.optional = name, after, optional
        self.forms = [(name, form) for form in forms]
        for other, some in (instead or {}).items():
            self.forms += [(other, form) for form in (some if isinstance(some, tuple) else [some])]


class Steps(NamedTuple):
    of: str
    compute: Callable[..., Iterable[Step]]


def steps(*, of: Function) -> Callable[[Callable[..., Iterable[Step]]], Steps]:
    """Declares a generator that takes the arguments of the oracle `of`, and yields its steps."""
    return partial(Steps, of.__name__)
