"""The report for a terminal, 80 columns wide."""

import os
import sys
import textwrap
from collections.abc import Iterator

from grader.core.result import CheckResult, Distance, Finding, Report, Standing
from grader.core.text import counted
from grader.module.form import THE_RESULT_OF
from grader.report import advice, words

WIDTH = words.WIDTH
TITLE_WIDTH = 25
PRINTED_LINES = 10
BOLD, RED, GREEN, YELLOW = 1, 31, 32, 33
TAGS = {
    "ok": ("[OK ]", GREEN),
    "fail": ("[FAIL]", RED),
    "error": ("[ERR ]", RED),
    "timeout": ("[TIME]", RED),
    "todo": ("[TODO]", YELLOW),
    "skip": ("[SKIP]", YELLOW),
}
VERDICT_COLOURS = {"pass": GREEN, "fail": RED, "incomplete": YELLOW}


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.getenv("TERM") != "dumb"


def wants_colour() -> bool:
    return is_terminal() and not os.environ.get("NO_COLOR")


def render(report: Report, colour: bool = False) -> str:
    lines = [heading(report, colour)]
    device = "" if report.track == "numpy" else f", {report.track} on {report.device}"
    lines += wrap(f"{report.path} (seed {report.seed}{device})")
    for task, title in report.tasks.items():
        if rows := [check for check in report.checks if check.task == task]:
            points = f"{sum(r.points for r in rows)}/{sum(r.max_points for r in rows)}"
            lines += ["", paint(f"{task} {title} ({points} points)", BOLD, colour)]
            lines += [line for check in rows for line in row_lines(check, report, colour)]
    for finding in report.findings:
        lines += ["", *finding_lines(finding, report, colour)]
    return "\n".join([*lines, *note_lines(report), "", *closing_lines(report, colour)]) + "\n"


def heading(report: Report, colour: bool) -> str:
    return paint(f"Module {report.module}: {report.title}", BOLD, colour)


def note_lines(report: Report) -> list[str]:
    return [line for note in words.notes(report) for line in ("", *wrap(note, "Note: "))]


def closing_lines(report: Report, colour: bool) -> list[str]:
    verdict = paint(report.verdict.upper(), VERDICT_COLOURS[report.verdict], colour)
    lines = [report.tally, f"Score: {report.score}/{report.max_score}  {verdict}"]
    return [*lines, f"Next: {step}"] if (step := advice.next_step(report)) else lines


def progress_line(module: str, title: str, standing: Standing, colour: bool = False) -> str:
    status = {"pass": "ok", "fail": "fail", "incomplete": "todo"}[standing.verdict]
    score = f"{standing.score}/{standing.max_score}"
    return f"{_tag(status, colour)}{module} {title:<48} {score:>7}  {standing.tally or 'not begun'}"


def measures(check: CheckResult) -> list[str]:
    """The numbers of a row: a line for each bound that it has."""
    bounds = ((check.error, "atol="), (check.movement, "need>"))
    lines = [_measure(distance, label) for distance, label in bounds if distance]
    if use := check.memory:
        lines.append(f"peak={use.peak_mib:.1f} MiB  limit={use.limit_mib:g} MiB")
    return lines


def _measure(distance: Distance, label: str) -> str:
    bound = f"{distance.bound:.1e}".replace(".0e", "e") if distance.bound else "0"
    return f"max_abs={distance.max_abs:<8.2e}  max_rel={distance.max_rel:<7.1e}  {label}{bound}"


def row_lines(check: CheckResult, report: Report, colour: bool) -> Iterator[str]:
    numbers, problem = measures(check), check.problem
    if problem and not problem.mismatches and not check.movement and not check.memory:
        reason = problem.cause.id if problem.cause else problem.message.removeprefix(THE_RESULT_OF)
        numbers = [textwrap.shorten(reason, WIDTH - TITLE_WIDTH - 8, placeholder="...")]
    first, *rest = numbers or [""]
    yield f"{_tag(check.status, colour)}{check.title:<{TITLE_WIDTH}} {first}".rstrip()
    yield from (" " * (TITLE_WIDTH + 8) + line for line in rest)
    if report.only and check.printed and not problem:
        yield from _printed(check.printed, report)


def finding_lines(finding: Finding, report: Report, colour: bool) -> Iterator[str]:
    yield _headline(finding, colour)
    yield from _evidence(finding, report)
    yield from _explanation(finding, colour)
    yield from words.commands(report, finding)  # never folded, so that they can be pasted


def brief_lines(finding: Finding, report: Report, colour: bool) -> list[str]:
    """The same with the explanation first, for a screen that may cut off the end."""
    told = [*_explanation(finding, colour), *_evidence(finding, report)]
    return [_headline(finding, colour), *told, words.commands(report, finding)[-1]]


def _headline(finding: Finding, colour: bool) -> str:
    first, *others = finding.rows
    more = f", and {counted(len(others), 'more row')}" if others else ""
    return paint(f"--- {first.title}{more} ".ljust(WIDTH, "-"), BOLD, colour)


def _evidence(finding: Finding, report: Report) -> Iterator[str]:
    yield from wrap(words.details(finding.problem, report.path))
    yield from words.whole_call(finding).splitlines()
    if finding.problem.printed:
        yield "Your code printed:"
        yield from _printed(finding.problem.printed, report)


def _explanation(finding: Finding, colour: bool) -> Iterator[str]:
    if finding.diagnosis:
        yield from (paint(line, YELLOW, colour) for line in wrap(words.cause(finding.diagnosis)))
    if finding.located:
        yield from (paint(line, YELLOW, colour) for line in wrap(finding.located.message))
    for clue in finding.clues:
        yield from wrap(clue, "- ")


def _printed(text: str, report: Report) -> list[str]:
    """Whole only if single rows were asked for."""
    lines = [f"  | {line}" for line in text.splitlines()]
    if report.only:
        return lines
    cut = ["  | [...] (the Repeat command shows it all)"] if len(lines) > PRINTED_LINES else []
    return [folded for line in lines[:PRINTED_LINES] for folded in wrap(line)[:3]] + cut


def wrap(text: str, label: str = "") -> list[str]:
    wrapper = textwrap.TextWrapper(
        WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return [folded for line in (label + text).splitlines() for folded in wrapper.wrap(line)]


def _tag(status: str, colour: bool) -> str:
    tag, code = TAGS[status]
    return paint(tag, code, colour) + " " * (7 - len(tag))


def paint(text: str, code: int, colour: bool) -> str:
    return f"\033[{code}m{text}\033[0m" if colour else text
