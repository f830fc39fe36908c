#!/usr/bin/env bash
# Gradescope runs this as root for each submission.
set -u
cd "$(dirname "$0")" || exit
[ -d source ] || cd ..
umask 077
mkdir -p results
chmod -f go-rwx results submission submission_metadata.json

# This stands if the grader cannot finish. Gradescope insists on a score.
cat > results/results.json <<'JSON'
{"score": 0, "extra_data": {"grader_fault": true},
 "output": "This is not a grade: the autograder failed, through no fault of yours. Submit again, and tell the course staff if it happens twice."}
JSON
source/course/.venv/bin/grader gradescope @MODULE@ --track @TRACK@
