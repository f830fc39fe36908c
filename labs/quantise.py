"""Measure what your quantisers do to a real model's size and to its predictions."""

import argparse
import sys

from engine.options import about_the_model, run_on_a_model
from engine.parts import ESSENTIAL
from engine.readiness import take_inventory
from grader.core.options import Parser
from grader.core.text import one_line
from labs.formats import quantised_formats
from labs.graded import graded_file
lazy from labs import plots, quantise_report, quantise_trials  # installed only after the check


def run(options: argparse.Namespace) -> None:
    formats = quantised_formats(graded_file("05", options.use))
    parts = take_inventory(options.use, wanted=ESSENTIAL | {"block"}).parts
    if not options.check:
        trials = quantise_trials.run(options.model, parts, formats)
        print(quantise_report.as_table(one_line(options.model), trials))
        plots.save_plot(quantise_report.as_plot(trials), "quantise.png")


def main() -> int:
    parser = Parser("python -m labs.quantise", description=__doc__)
    about_the_model(parser)
    return run_on_a_model("quantise", parser.parse_args, run)


if __name__ == "__main__":
    sys.exit(main())
