"""The report as one HTML page that needs no network and runs no script."""

import re
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from grader.core.result import Report
from grader.report import advice, heatmap, listing, table, words

_TEMPLATES = Environment(
    loader=PackageLoader("grader.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals.update(draw=heatmap.draw, advice=advice, words=words, tags=table.TAGS)


def _with_code(text: str) -> Markup:
    """Messages put code between backticks. All else in them stays text."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text))))


_TEMPLATES.filters["with_code"] = _with_code


def prepare() -> None:
    """Compiles the templates now, and not for the first report."""
    for name in ("base.html", "report.html"):
        _TEMPLATES.get_template(name)


def fill(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def render(report: Report, student: str = "") -> str:
    title = f"Module {report.module}: {report.title}"
    passages = listing.passages(report)
    return fill("report.html", title=title, report=report, student=student, passages=passages)


def notice(student: str, text: str) -> str:
    return fill("base.html", title=student, notice=text)
