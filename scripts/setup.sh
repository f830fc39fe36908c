#!/bin/sh
# Makes .venv match pyproject.toml and constraints.txt: `setup.sh [EXTRA...]`. When it does
# already, this takes a few milliseconds.
#
# A stamp holds what it was made from, not a time, so it survives a CI cache and notices a move.
set -eu
cd "${0%/*}/.."
. scripts/platform.sh
wanted="$(cat pyproject.toml constraints.txt | cksum)"
here="$(pwd -P)"

fail() { echo "setup: $*" >&2; exit 2; }
stamp_is() { [ -f ".venv/.$1" ] && IFS= read -r stamp < ".venv/.$1" && [ "$stamp" = "$2" ]; }
identity_of() { "$1" -c 'import sys; print(sys.base_prefix, sys.version)' 2>/dev/null; }

is_usable() {
    [ -x .venv/bin/python ] && stamp_is location "$here" || return 1
    [ -z "${PYTHON:-}" ] || [ "$(identity_of "$PYTHON")" = "$(identity_of .venv/bin/python)" ]
}

is_ready() {
    is_usable || return 1
    # Adding an extra installs the course anew. Unless it stopped just there, the rest still works.
    [ ! -e .venv/.installing ] || [ -x .venv/bin/grader ] || return 1
    for packages in "$@"; do stamp_is "ready-$packages" "$wanted" || return 1; done
}

# The lock belongs to descriptor 9, which pip inherits. The kernel frees it when the last of these
# processes ends, however it ends. Python takes it, since macOS has no flock command.
wait_for_turn() {
    mkdir -p .cache
    exec 9>> .cache/setup.lock
    lock='import fcntl; fcntl.flock(9, fcntl.LOCK_EX'
    "$python" -c "$lock | fcntl.LOCK_NB)" 2>/dev/null && return
    echo "Waiting for another set-up in this folder to finish." >&2
    "$python" -c "$lock)" || fail "this file system has no locks. Move the course to a local disk."
}

can_be_added_to() {
    is_usable && [ ! -e .venv/.installing ] && [ -z "$(objection_to .venv/bin/python)" ] || return 1
    # A Python that was too new to get the packages gives way to one that is installed later.
    [ -e .venv/.ready-base ] || ! is_too_new .venv/bin/python
}

create() {
    python="$(choose_python)"
    # Its own name may lead into .venv, if that is activated.
    base="$("$python" -c 'import sys; print(sys._base_executable)')"
    # An environment of ours that is broken, moved or half written cannot be repaired in place.
    if [ -e .venv/.location ] || [ -e .venv/.installing ]; then
        : > .venv/.installing
        rm -f .venv/.location  # first, so that a half deleted one never counts as usable
        find .venv/ -mindepth 1 ! -name .installing -delete  # the dev container mounts the folder
    fi
    mkdir -p .venv
    : > .venv/.installing
    "${base:-$python}" -m venv .venv ||
        fail "$python cannot create .venv. On Debian and Ubuntu: apt install python3-venv"
    printf '%s\n' "$here" > .venv/.location
}

pip_install() {
    .venv/bin/python -m pip install -qq --disable-pip-version-check -c constraints.txt "$@"
}

# On Linux, plain torch brings gigabytes of CUDA, so it is the last resort.
install_cpu_torch() {
    [ "$(uname -s)" = Linux ] || return 0
    torch="$(grep '^torch==' constraints.txt)+cpu"
    for index in "" --index-url=https://download.pytorch.org/whl/cpu; do
        pip_install "$torch" ${index:+"$index"} 2>/dev/null && return
        status=$?
        [ $status -lt 128 ] || return $status  # killed, perhaps with half of torch in place
    done
    echo "torch for the CPU is out of reach. Trying the one with CUDA, which takes 6 GB." >&2
}

# Many containers keep Python from storing bytecode, and the first files that a grading imports
# come too early to overrule that.
compile_grader() { .venv/bin/python -m compileall -q grader > /dev/null || true; }

install() {
    case "$1" in
        base) install_cpu_torch && pip_install -e . && compile_grader ;;
        mlx) pip_install -e '.[mlx]' 2>.venv/mlx.log ;;
        *) pip_install -e ".[$1]" ;;
    esac
}

add() {
    echo "Installing the $1 packages into .venv. This happens once, and may take minutes." >&2
    : > .venv/.installing
    if install "$1"; then
        echo "$wanted" > ".venv/.ready-$1"
        rm .venv/.installing
        return
    elif [ $? -gt 128 ]; then
        fail "pip was killed, perhaps for lack of memory. Run the command again."
    fi
    free_kb="$(df -Pk .venv | awk 'NR == 2 { print $4 }')"
    [ "$free_kb" -gt 200000 ] ||
        fail "the disk is full. Set-up needs about 2 GB, or 7 with CUDA." \
            "Make room, then run the command again."
    rm .venv/.installing  # pip ended by itself and had room, so it left nothing half written
    explain_failure "$1"
}

explain_failure() {
    [ "$1" != mlx ] ||
        fail "MLX did not install. It needs a network, and macOS 14 or glibc 2.35: see .venv/mlx.log"
    ! is_too_new .venv/bin/python ||
        fail "the $1 packages did not install, and may not exist for $(.venv/bin/python --version)." \
            "Install Python 3.15, then run: make setup PYTHON=python3.15"
    fail "the $1 packages did not install, for the reason above." \
        "If that is the network, run the command again once it is back."
}

set -- base "$@"
if is_ready "$@"; then exit; fi
check_machine
if can_be_added_to; then python=.venv/bin/python; else python="$(choose_python)"; fi
wait_for_turn
if is_ready "$@"; then exit; fi  # the other set-up did it
can_be_added_to || create
for extra in "$@"; do stamp_is "ready-$extra" "$wanted" || add "$extra"; done
