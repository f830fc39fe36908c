"""The `grader` command."""

import atexit
import os
import sys

from grader.core.exits import WRONG_USAGE
from grader.core.garbage import never_collected

NOT_ON_WINDOWS = "grader: the course does not run on Windows itself. Use WSL: see docs/setup.md."


def main() -> int:
    if sys.platform == "win32":
        print(NOT_ON_WINDOWS, file=sys.stderr)
        return WRONG_USAGE
    # Taking the interpreter apart would add 10 ms, and with torch 400. What is registered first
    # runs last, so the libraries have cleaned up by then.
    code = None
    atexit.register(lambda: code is None or os._exit(code))
    with never_collected():
        from grader import cli  # only now, since it needs modules that Windows lacks

    code = cli.main()
    return code


if __name__ == "__main__":
    sys.exit(main())
