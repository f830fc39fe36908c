"""`make generate`, `chat` and `serve`: finds the parts, and turns refusals into exit codes."""

import argparse
import sys
from collections.abc import Set

from engine import parts
from engine.options import parse, run_on_a_model
from engine.readiness import take_inventory
lazy from engine import commands  # the packages of these two are installed only after the check
lazy from engine.api.server import serve


def what_it_takes(options: argparse.Namespace) -> tuple[str, Set[str], Set[str]]:
    """A name for what is to run, the parts that it needs, and those that it uses if they pass."""
    subject, needed = "A model", parts.ESSENTIAL
    welcome = (
        parts.SOLO | parts.BATCHING | parts.PAGING | {"block", "flash_attention", "text_stream"}
    )
    samples = options.command == "serve" or options.temperature
    if samples:
        welcome |= {"sampler"} | (parts.FILTERS if options.draft else set())
    if options.draft:
        subject = "Speculation"
        needed |= parts.BATCHING | parts.PAGING | parts.SPECULATION
    if options.command == "serve":
        subject = "The server"
        needed |= parts.BATCHING | parts.PAGING | parts.STREAMING | {"sampler", "block"}
    if options.quant == "int8":
        subject += " in int8"
        needed, welcome = needed | parts.QUANTISER, welcome | parts.KERNELS
    return subject, needed, welcome


def run(options: argparse.Namespace) -> None:
    subject, needed, welcome = what_it_takes(options)
    wanted = needed if options.check else needed | welcome
    inventory = take_inventory(options.use, options.track, wanted, needed, subject)
    if options.check:
        return
    if options.command == "serve":
        serve(options, inventory)
    else:
        (commands.chat if options.command == "chat" else commands.generate)(options, inventory)


def main() -> int:
    return run_on_a_model("engine", lambda: parse(sys.argv[1:]), run)


if __name__ == "__main__":
    sys.exit(main())
