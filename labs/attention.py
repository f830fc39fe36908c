"""Measure the memory and the time of your plain and your tiled attention, against the length."""

import argparse
import sys

from engine.options import about_the_files, run_on_a_model
from grader.core.options import Parser
from labs import attention_trials
from labs.graded import graded_file
lazy from labs import attention_report, plots  # installed only after the check


def run(options: argparse.Namespace) -> None:
    plain = graded_file("02", options.use).attention_forward
    flash = graded_file("07", options.use).flash_attention
    if options.check:
        return
    curves = {
        "plain": attention_trials.run(lambda q, k, v: plain(q[None], k[None], v[None])[0]),
        "flash": attention_trials.run(lambda q, k, v: flash(q, k, v, 0)[0]),
    }
    print(attention_report.as_table(curves))
    plots.save_plot(attention_report.as_plot(curves), "attention.png")


def main() -> int:
    parser = Parser("python -m labs.attention", description=__doc__)
    about_the_files(parser)
    return run_on_a_model("attention", parser.parse_args, run)


if __name__ == "__main__":
    sys.exit(main())
