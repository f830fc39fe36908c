"""An option is declared once, in its command's parser, and make's variable is derived from that.

The Makefile passes `--from-make`, its target and all of its command line, such as `MOD=02 TOP_K=5`.
"""

import argparse
import sys
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any, NoReturn
lazy import difflib

from grader.core.errors import UsageError

FROM_MAKE = "--from-make"
YES = ("yes", "1")


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._variables: dict[str, argparse.Action] = {}
        self._target = ""  # if make is the caller
        self._has_commands = False
        # Asking for the terminal's width would import shutil, and with it three compressors.
        kwargs["formatter_class"] = partial(argparse.HelpFormatter, width=80)
        super().__init__(*args, **kwargs)

    def add_argument(self, *args: Any, variable: str | None = None, **how: Any) -> argparse.Action:
        """`--top-k` is make's TOP_K, and a positional argument has its metavar's name.

        variable: another name, or "" if make has none for it
        """
        action = super().add_argument(*args, **how)
        if variable is None and action.default != argparse.SUPPRESS:
            variable = action.dest.upper() if action.option_strings else how.get("metavar")
        if variable:
            self._variables[variable] = action
        return action

    def add_subparsers(self, **how: Any) -> Any:
        self._has_commands = True  # the command's own parser reads make's variables
        return super().add_subparsers(**how)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        args = list(sys.argv[1:] if args is None else args)
        if FROM_MAKE in args and not self._has_commands:
            at = args.index(FROM_MAKE)
            self._target, *assignments = args[at + 1 :]
            args[at:] = self._as_arguments(assignments)
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        if not self._target:
            raise UsageError(f"{message} (see `{self.prog} --help`)")
        for variable, action in self._variables.items():
            name = "/".join(action.option_strings) or action.metavar
            message = message.replace(f"argument {name}:", f"{variable}:")
        raise UsageError(f"{message} (see `make {self._target} HELP=yes`)")

    def _as_arguments(self, assignments: Sequence[str]) -> list[str]:
        """Variables that are no option of this command may be meant for another, or for set-up."""
        given = {name: value for name, _, value in (a.partition("=") for a in assignments) if value}
        if "HELP" in given:
            print(self._manual())
            self.exit()
        for name in given.keys() - self._variables.keys():
            self._refuse_if_misspelt(name, self._variables.keys() - given.keys())
        options, positional, skipped = [], [], ""
        for variable, action in self._variables.items():
            if variable not in given:
                if action.required:
                    self.error(f"{variable}= is missing")
                if not action.option_strings:
                    skipped = skipped or variable
            elif not action.option_strings:
                if skipped:
                    self.error(f"{variable}= needs {skipped}= too")
                positional.append(given[variable])
            elif action.nargs != 0:
                options.append(f"{action.option_strings[0]}={given[variable]}")
            elif given[variable].lower() in YES:
                options.append(action.option_strings[0])
        return [*positional, *options]

    def _refuse_if_misspelt(self, name: str, unset: Collection[str]) -> None:
        """With THRU= ignored, `make publish` would release the whole course."""
        for meant in difflib.get_close_matches(name.upper(), unset, 1, cutoff=0.7):
            self.error(f"there is no {name}=. Did you mean {meant}=?")

    def _manual(self) -> str:
        lines = [f"make {self._target}: {self.description}", ""]
        for variable, action in self._variables.items():
            kind = "|".join(action.choices or ()) or action.metavar or ""
            value = "yes" if action.nargs == 0 else kind if kind != variable else ""
            about = (action.help or "") % vars(action) + (" (required)" if action.required else "")
            lines.append(f"  {f'{variable}={value}':<24}{about}".rstrip())
        return "\n".join(lines)
