"""`make bench`: each command beside its baseline, in one run."""

import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bench import samples
from engine.architecture import DEFAULT_MODEL
from grader.core.exits import run_command
from grader.core.options import Parser
from grader.core.paths import COURSE
lazy from bench import decode as decoding
lazy from bench import serving

ROUNDS = 7
CLASS_ROUNDS = {300: 5, 3000: 1}  # by the size of the class
CORES = os.cpu_count() or 1
GRADED = {
    "01, passing": ("01", "solutions/mod01_ops.py"),
    "01, failing": ("01", "tests/submissions/01/wrong-eps-outside-sqrt-a.py"),
    "02, passing": ("02", "solutions/attention_numpy.py"),
    "02, failing": ("02", "tests/submissions/02/wrong-kv-tiled-a.py"),
    "03, passing": ("03", "solutions/sampling.py"),
    "03, failing": ("03", "tests/submissions/03/wrong-default-sort.py"),
    "04, passing": ("04", "solutions/decoder.py"),
    "04, failing": ("04", "tests/submissions/04/wrong-ring-sorted-slots.py"),
    "05, passing": ("05", "solutions/quantisation.py"),
    "05, failing": ("05", "tests/submissions/05/wrong-q8-half-before-divide.py"),
    "06, passing": ("06", "solutions/kernels.py"),
    "06, failing": ("06", "tests/submissions/06/wrong-matmul-race-over-input-tiles.py"),
    "07, passing": ("07", "solutions/flash.py"),
    "07, failing": ("07", "tests/submissions/07/wrong-nomask-off-by-one.py"),
    "08, passing": ("08", "solutions/batching.py"),
    "08, failing": ("08", "tests/submissions/08/wrong-lazy-room-not-rounded-each.py"),
    "09, passing": ("09", "solutions/paging.py"),
    "09, failing": ("09", "tests/submissions/09/wrong-lru-tie-by-block-number.py"),
    "10, passing": ("10", "solutions/speculation.py"),
    "10, failing": ("10", "tests/submissions/10/wrong-sampled-residual-row-zero.py"),
    "11, passing": ("11", "solutions/streaming.py"),
    "11, failing": ("11", "tests/submissions/11/wrong-matcher-last-stop-sets-hold.py"),
}
COLD = ("02, passing", "04, passing")
OVERVIEWS = (("not begun", "starter", "Next: "), ("all solved", "solutions", "Every module passes"))


class Cost(NamedTuple):
    seconds: float
    mib: float  # of the largest process


def measure(command: list[str], proof: str, cwd: Path = COURSE, **variables: object) -> Cost:
    """`proof` must be in the output, or a command that broke at once would look fast."""
    env = os.environ | {name: str(value) for name, value in variables.items()}
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, cwd=cwd, env=env, stdout=output, stderr=output)
        _, _, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        if proof not in (text := output.read()):
            sys.exit(f"{' '.join(command)} did not finish:\n{text}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def baseline(file: Path, scratch: Path) -> Cost:
    command = [sys.executable, "-m", "pytest", "-q", "bench/classic_checks.py"]
    command += ["-p", "pytest_jsonreport.plugin", "--json-report"]
    command += [f"--json-report-file={scratch / file.name}.json"]
    return measure(command, " passed", SUBMISSION=file, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)


def course_with(folder: str, scratch: Path) -> Path:
    """A copy of the course in which that folder is the learner's work."""
    for source, target in (("grader", "grader"), ("modules", "modules"), (folder, "starter")):
        shutil.copytree(COURSE / source, scratch / folder / target)
    return scratch / folder


def grade(scratch: Path) -> None:
    def make_grade(module: str, file: str, cold: bool) -> Cost:
        cache = scratch / ("cold" if cold else "warm")
        if cold:
            shutil.rmtree(cache, ignore_errors=True)
        command = ["make", "grade", f"MOD={module}", f"FILE={file}"]
        return measure(command, "Score: ", GRADER_CACHE=cache)

    def overview(course: Path, proof: str) -> Cost:
        command = [sys.executable, "-m", "grader", "grade"]  # make would set up a .venv there
        return measure(command, proof, course, GRADER_CACHE=scratch / "warm")

    runs: dict[str, Callable[[], Cost]] = {
        "pytest + torch, nine checks": partial(baseline, COURSE / GRADED["02, passing"][1], scratch)
    }
    runs |= {f"warm {name}": partial(make_grade, *what, False) for name, what in GRADED.items()}
    for name, folder, proof in OVERVIEWS:
        runs[f"overview, {name}"] = partial(overview, course_with(folder, scratch), proof)
    runs |= {f"cold {name}": partial(make_grade, *GRADED[name], True) for name in COLD}
    # They take turns, so that a busy moment costs all alike. The first round only warms up.
    _, *rounds = ([run() for run in runs.values()] for _ in range(ROUNDS + 1))
    base = median(costs[0].seconds for costs in rounds)
    print(f"{f'make grade, median of {ROUNDS}':<30}{'seconds':>9}{'of baseline':>13}{'MiB':>7}")
    for name, costs in zip(runs, zip(*rounds, strict=True), strict=True):
        seconds, mib = median(cost.seconds for cost in costs), max(cost.mib for cost in costs)
        print(f"{name:<30}{seconds:>9.3f}{seconds / base:>13.3f}{mib:>7.0f}")


def a_class() -> Iterator[Path]:
    """Module 02's samples without end, right and wrong in turn."""
    files = samples.read("02")
    kinds = ([one.path for one in files if one.right == right] for right in (True, False))
    return itertools.chain.from_iterable(zip(*map(itertools.cycle, kinds), strict=False))


def baseline_rate(scratch: Path) -> float:
    """Files a second, with one pytest on each core."""
    right = [sample.path for sample in samples.read("02") if sample.right]
    files = list(itertools.islice(itertools.cycle(right), 8 * CORES))
    start = time.perf_counter()
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(partial(baseline, scratch=scratch), files))
    return len(files) / (time.perf_counter() - start)


def grade_a_class(size: int, scratch: Path) -> Cost:
    """From an empty cache."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    with zipfile.ZipFile(download := folder / "class.zip", "w") as archive:
        for number, file in zip(range(size), a_class(), strict=False):
            archive.writestr(f"s{number}.py", file.read_bytes() + b"\nSTUDENT = %d\n" % number)
    command = ["make", "batch", "MOD=02", f"FROM={download}", f"OUT={folder / 'out'}"]
    command += ["TRUSTED=yes"] * (sys.platform != "linux")
    return measure(command, f"Graded {size:,} now", GRADER_CACHE=folder / "cache")


def batch(scratch: Path) -> None:
    print(f"{f'make batch, {CORES} cores':<30}{'seconds':>9}{'ratio':>7}{'MiB':>7}  each round")
    for size, rounds in CLASS_ROUNDS.items():
        # They take turns, since the machine's speed drifts within a minute.
        turns = [(baseline_rate(scratch), grade_a_class(size, scratch)) for _ in range(rounds)]
        ratios = [size / cost.seconds / rate for rate, cost in turns]
        seconds, mib = median(cost.seconds for _, cost in turns), max(cost.mib for _, cost in turns)
        figures = f"{seconds:>9.1f}{median(ratios):>7.1f}{mib:>7.0f} "
        print(f"{f'{size:,} files':<30}{figures}", *(f"{one:.1f}" for one in ratios))


def decode(scratch: Path, model: str) -> None:
    decoding.compare(model, scratch, lambda command: measure(command, "tokens/s").mib)


def serve(scratch: Path, model: str, draft: str | None) -> None:
    serving.compare(model, draft, scratch)


def main() -> int:
    parser = Parser("python -m bench.speed", description="time the grader and the engine")
    parser.add_argument(
        "only", metavar="ONLY", nargs="?", choices=("grade", "batch", "decode", "serve")
    )
    parser.add_argument("--draft", help="a smaller model, to speculate with beside lookup")
    parser.add_argument("--model", default=DEFAULT_MODEL, help="the one to decode with")
    options = parser.parse_args()
    parts: dict[str, Callable[[Path], None]] = {"grade": grade, "batch": batch}
    # Last, or a child's peak memory would start from that of torch in this process.
    parts["decode"] = partial(decode, model=options.model)
    parts["serve"] = partial(serve, model=options.model, draft=options.draft)
    for name in ("MAKEFLAGS", "ONLY", "MOD", "SEED"):  # they are not meant for the timed commands
        os.environ.pop(name, None)
    for part in [parts[options.only]] if options.only else parts.values():
        with tempfile.TemporaryDirectory() as scratch:
            part(Path(scratch))
        print(flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(run_command("bench", main))
