"""Makes each check a pytest item: `pytest modules/02-attention --submission=FILE`.

pytest loads this file in every run, so the grader is imported only once a module is collected.
A `lazy import` would not do, since pytest reads every name of a plugin.
"""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from grader.core.paths import MODULE_CHECKS

if TYPE_CHECKING:
    from grader.core.result import Report
    from grader.grading.course import Assignment


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("grader").addoption
    add("--submission", type=Path, metavar="FILE", help="the file to grade (default: the starter)")
    add("--track", default="numpy", help="numpy or mlx")
    add("--grader-seed", type=int, default=0, metavar="N", help="the seed of the checks' inputs")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.match(MODULE_CHECKS):
        return ModuleChecks.from_parent(parent, path=file_path)
    return None


@pytest.hookimpl(optionalhook=True)
def pytest_json_runtest_metadata(item: pytest.Item, call: pytest.CallInfo[None]) -> dict[str, Any]:
    return dict(item.user_properties) if isinstance(item, CheckItem) else {}


class ModuleChecks(pytest.File):
    @cached_property
    def assignment(self) -> Assignment:
        from grader.grading import course

        return course.load(self.path.parent.name, self.config.option.track)

    def collect(self) -> Iterator[pytest.Item]:
        for check in self.assignment.checks:
            yield CheckItem.from_parent(self, name=check.id)

    @cached_property
    def report(self) -> Report:
        """One run serves all items, so that they show just what `make grade` shows."""
        from grader.core.submission import Submission
        from grader.grading.exam import Exam
        from grader.sandbox.launcher import Launcher

        option = self.config.option
        file = option.submission or self.assignment.starter
        if not file.is_file():
            pytest.exit(f"there is no file {file}", pytest.ExitCode.USAGE_ERROR)
        with Launcher(option.track) as launcher:
            return Exam(self.assignment, option.grader_seed).grade(Submission.read(file), launcher)


class CheckItem(pytest.Item):
    def runtest(self) -> None:
        from grader.report.as_json import check_record

        assert isinstance(self.parent, ModuleChecks)
        report = self.parent.report
        check = next(check for check in report.checks if check.id == self.name)
        record = check_record(report, check)
        message = record.pop("message")
        self.user_properties += record.items()
        if check.problem and not check.max_points:
            pytest.skip(message)
        if check.problem:  # even if it could not run: pytest would call a run of skips a success
            pytest.fail(message, pytrace=False)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name
