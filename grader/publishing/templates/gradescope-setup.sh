#!/usr/bin/env bash
# Gradescope runs this once, as root, when it builds the image.
set -euo pipefail
cd "$(dirname "$0")"
export DEBIAN_FRONTEND=noninteractive
umask 022

has_python() {
    for PYTHON in python3 python3.15; do
        "$PYTHON" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 15))' 2>/dev/null &&
            return
    done
    return 1
}

# The default image has Python 3.10, on which Gradescope itself depends, so 3.15 goes beside it.
if ! has_python; then
    apt-get update
    if grep -qx ID=ubuntu /etc/os-release; then
        apt-get install -y software-properties-common gpg-agent
        add-apt-repository -y ppa:deadsnakes/ppa
    fi
    apt-get install -y python3.15 python3.15-venv libseccomp2
    has_python
fi
PYTHON="$PYTHON" PIP_NO_CACHE_DIR=1 sh course/scripts/setup.sh @EXTRAS@

# Without Landlock, submissions run as nobody. Leave that user the array libraries and no more.
chmod -R go-rwx .
packages="$(echo course/.venv/lib/python3*/site-packages)"
chmod o+x . course course/.venv course/.venv/lib "$packages/.." "$packages"
find "$packages" -maxdepth 1 \( -name 'numpy*' -o -name 'mlx*' -o -name 'numba*' -o -name 'llvmlite*' \) -exec chmod -R o+rX {} +
