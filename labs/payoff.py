"""Run one workload as each of your modules is switched on."""

import argparse
import sys

from engine.options import about_the_model, run_on_a_model
from engine.parts import ESSENTIAL, EVERY_PART, FILTERS, STREAMING
from engine.readiness import take_inventory
from grader.core.options import Parser
lazy from labs import payoff_report, payoff_trials, plots  # installed only after the check


def run(options: argparse.Namespace) -> None:
    wanted = ESSENTIAL if options.check else EVERY_PART - FILTERS - STREAMING - {"sampler"}
    inventory = take_inventory(options.use, wanted=wanted, subject="The lab")
    if not options.check:
        trials = payoff_trials.run(options.model, inventory)
        print(payoff_report.as_table(trials))
        plots.save_plot(payoff_report.as_plot(trials), "payoff.png")


def main() -> int:
    parser = Parser("python -m labs.payoff", description=__doc__)
    about_the_model(parser)
    return run_on_a_model("payoff", parser.parse_args, run)


if __name__ == "__main__":
    sys.exit(main())
