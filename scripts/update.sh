#!/bin/sh
# Brings a new release into the copy of the course in the current folder: `update.sh [ADDRESS]`.
# It runs the code that lies beside it, so a fresh clone can update a copy that is older or broken.
set -eu
course="$(CDPATH='' cd "$(dirname "$0")/.." && pwd)"
fail() { echo "update: $*" >&2; exit 2; }
# shellcheck source=scripts/platform.sh
. "$course/scripts/platform.sh"

python=.venv/bin/python
is_new_enough "$python" || python="$(choose_python)"
# -S: no installed package is needed. -B: on a full disk Python would leave half a .pyc.
PYTHONPATH="$course" exec "$python" -P -S -B -m grader.publishing.update "$@"
