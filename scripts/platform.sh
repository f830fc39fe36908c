# shellcheck shell=sh
# Where the pinned torch has a wheel, and which Python to use. setup.sh reads this file.

ELSEWHERE="docs/setup.md shows other ways to take the course."

check_machine() {
    case "$(uname -s)" in
        MINGW* | MSYS* | CYGWIN*)
            fail "the course does not run on Windows itself. Use WSL: see docs/setup.md." ;;
        Darwin)
            # Not `uname -m`, which says x86_64 in a terminal that runs under Rosetta.
            [ "$(PATH="$PATH:/usr/sbin" sysctl -in hw.optional.arm64)" = 1 ] ||
                fail "torch no longer supports Intel Macs. $ELSEWHERE"
            macos="$(sw_vers -productVersion)"
            [ "${macos%%.*}" -ge 14 ] ||
                fail "torch needs macOS 14 or later, and this is macOS $macos. $ELSEWHERE" ;;
        Linux)
            case "$(uname -m)" in
                x86_64 | aarch64) ;;
                *) fail "torch needs x86_64 or aarch64, and this is $(uname -m). $ELSEWHERE" ;;
            esac
            libc="$(getconf GNU_LIBC_VERSION 2>/dev/null)" || libc="another C library"
            case "$libc" in
                "glibc 2.2"[89]* | "glibc 2."[3-9][0-9]*) ;;
                *) fail "torch needs glibc 2.28 or later, and this Linux has $libc. $ELSEWHERE" ;;
            esac ;;
        *) fail "the course needs Linux or macOS, and this is $(uname -s). $ELSEWHERE" ;;
    esac
}

holds_for() { "$1" -c "import platform, sys; sys.exit(not ($2))" 2>/dev/null; }
is_new_enough() { holds_for "$1" "sys.version_info >= (3, 15)"; }
is_too_new() { holds_for "$1" "sys.version_info >= (3, 16)"; }
is_for_intel() { [ "$(uname -s)" = Darwin ] && holds_for "$1" "platform.machine() != 'arm64'"; }

# Prints what speaks against a Python, if anything does.
objection_to() {
    if ! version="$("$1" --version 2>&1)"; then
        echo "this course needs Python 3.15 or later, and found no $1."
    elif ! is_new_enough "$1"; then
        echo "this course needs Python 3.15 or later, and found $version."
    elif is_for_intel "$1"; then
        echo "$1 is built for Intel Macs, and torch needs a Python for Apple Silicon."
    fi
}

# Prints the name of the Python to use: PYTHON, or else the best one on the PATH.
choose_python() {
    if [ -z "${PYTHON:-}" ]; then
        for python in python3 python3.15; do
            if [ -z "$(objection_to "$python")" ] && ! is_too_new "$python" &&
                "$python" -c 'import ensurepip' 2>/dev/null; then  # Debian ships it apart
                echo "$python"
                return
            fi
        done
    fi
    objection="$(objection_to "${PYTHON:-python3}")"
    [ -z "$objection" ] ||
        fail "$objection Install Python 3.15, or name one: make PYTHON=/path/to/python3.15"
    echo "${PYTHON:-python3}"
}
