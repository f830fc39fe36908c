"""The operating system's limits on a worker. docs/security.md says what they guarantee."""

import ctypes
import errno
import fcntl
import importlib
import os
import resource
import stat
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, cast

lazy from landlock import FSAccess, LandlockError, Ruleset

from grader.core import limits

NOBODY = 65534
CLONE_THREAD = 0x10000
MADV_HWPOISON = 100

# Whatever is not listed here or in `CallFilter` fails with EPERM.
HARMLESS_CALLS = """
    read readv pread64 write writev lseek close dup dup2 dup3 poll ppoll select pselect6
    stat lstat fstat newfstatat statx getdents64 getcwd readlink readlinkat access faccessat
    brk mmap munmap mremap mprotect mbind
    futex rseq set_robust_list sched_yield sched_getaffinity getcpu
    rt_sigaction rt_sigprocmask rt_sigreturn sigaltstack restart_syscall pause
    clock_gettime clock_getres gettimeofday time times getrusage nanosleep clock_nanosleep
    getpid gettid getuid geteuid getgid getegid uname sysinfo getrandom exit exit_group
"""


class Confinement:
    """Prepared once, in the server, and entered by each worker before it sees any source."""

    def __init__(self, package_folders: list[Path], memory_bytes: int) -> None:
        self._folders = [Path(os.__file__).parent, *package_folders]
        self._landlock = self._seccomp = None
        if sys.platform == "linux":
            self._landlock = _file_rules(self._folders)
            with suppress(RuntimeError, OSError):  # there is no libseccomp, or no seccomp
                self._seccomp = CallFilter(_import_pyseccomp())
        self._limits = _resource_limits(memory_bytes)

    def enter(self) -> str:
        """Returns the names of the protections that are now active."""
        active = []
        for kind, limit in self._limits.items():
            resource.setrlimit(kind, (limit, limit))
        if self._landlock:
            _apply(self._landlock)
            active.append("landlock")
        elif os.geteuid() == 0 and all(map(_open_to_all, self._folders)):
            os.setgroups([])
            os.setgid(NOBODY)
            os.setuid(NOBODY)
            resource.setrlimit(resource.RLIMIT_NPROC, (limits.THREADS, limits.THREADS))
            active.append("unprivileged-user")
        if self._seccomp:
            with suppress(OSError):  # the kernel has no seccomp
                self._seccomp.apply()
                active.append("seccomp")
        return "+".join([*active, "rlimits"])


def _resource_limits(memory_bytes: int) -> dict[int, int]:
    wanted = {
        resource.RLIMIT_CORE: 0,
        resource.RLIMIT_NOFILE: 256,
        # The judge stops a worker long before; this holds even if the judge is gone.
        resource.RLIMIT_CPU: 2 * limits.FILE_SECONDS,
    }
    if sys.platform == "linux":  # macOS refuses the first, and Metal writes a shader cache
        mapped = int(Path("/proc/self/statm").read_bytes().split()[0]) * resource.getpagesize()
        addresses = mapped + limits.ARGUMENT_BYTES + memory_bytes
        wanted |= {resource.RLIMIT_AS: addresses, resource.RLIMIT_FSIZE: 0}
    for kind, limit in wanted.items():
        _, ceiling = resource.getrlimit(kind)
        wanted[kind] = limit if ceiling == resource.RLIM_INFINITY else min(limit, ceiling)
    return wanted


def _open_to_all(folder: Path) -> bool:
    return all(path.stat().st_mode & stat.S_IXOTH for path in (folder, *folder.parents))


def _file_rules(folders: list[Path]) -> Any:
    """Read-only access to Python and the allowed packages, or None without Landlock."""
    try:
        rules = Ruleset()
    except LandlockError, ValueError:  # the library fails to parse some kernels' versions
        return None
    standard_library, *packages = folders
    rules.allow(*folders, rules=FSAccess.READ_DIR)
    inside = [path for path in standard_library.iterdir() if path.name != "site-packages"]
    readable = [*inside, *packages, *_shared_libraries()]
    rules.allow(*filter(Path.exists, readable), rules=FSAccess.READ_FILE)
    return rules if _rules_hold(rules, folders) else None


def _apply(rules: Any) -> None:
    ctypes.set_errno(0)  # the library takes a leftover errno for a failure
    rules.apply()


def _rules_hold(rules: Any, folders: list[Path]) -> bool:
    """On some file systems, such as Windows's drives in WSL, Landlock refuses what it was told
    to allow, and correct imports would fail. Rules bind one thread, so a spare one tries them."""
    files = [Path(os.__file__), *(folder / "__init__.py" for folder in folders)]
    held = []

    def try_them() -> None:
        with suppress(OSError):
            _apply(rules)
            for file in filter(Path.exists, files):
                file.open("rb").close()
            held.append(True)

    thread = threading.Thread(target=try_them)
    thread.start()
    thread.join()
    return bool(held)


def _shared_libraries() -> Iterator[Path]:
    """What the standard library's extension modules may load later."""
    yield Path("/etc/ld.so.cache")
    yield from Path(sys.base_prefix, "lib").glob("*.so*")
    mapped = Path("/proc/self/maps").read_text(errors="replace").split()
    yield from {Path(name).parent for name in mapped if "/libc.so" in name or "/libc-" in name}


def _import_pyseccomp() -> Any:
    """Its search for two libraries would run ldconfig twice, and every grading waits for that."""
    if "ctypes.util" in sys.modules:
        return importlib.import_module("pyseccomp")
    known = SimpleNamespace(find_library={"c": None, "seccomp": "libseccomp.so.2"}.get)
    vars(ctypes)["util"] = sys.modules["ctypes.util"] = cast(ModuleType, known)
    try:
        return importlib.import_module("pyseccomp")
    finally:
        del vars(ctypes)["util"], sys.modules["ctypes.util"]


class CallFilter:
    """The system calls that a worker may make."""

    def __init__(self, seccomp: Any) -> None:
        self._seccomp = seccomp
        self._rules = seccomp.SyscallFilter(seccomp.ERRNO(errno.EPERM))
        for call in HARMLESS_CALLS.split():
            self._allow(call)
        writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
        self._allow("open", (1, seccomp.MASKED_EQ, writing, 0))
        self._allow("openat", (2, seccomp.MASKED_EQ, writing, 0))
        self._allow("clone", (0, seccomp.MASKED_EQ, CLONE_THREAD, CLONE_THREAD))
        self._allow("prlimit64", (0, seccomp.EQ, 0), (2, seccomp.EQ, 0))  # reading its own limits
        self._allow("madvise", (2, seccomp.LT, MADV_HWPOISON))
        # Not F_SETOWN, which would aim a signal at another process.
        for command in (fcntl.F_GETFD, fcntl.F_SETFD, fcntl.F_GETFL, fcntl.F_DUPFD_CLOEXEC):
            self._allow("fcntl", (1, seccomp.EQ, command))
        # These answers make libc and Python fall back on the calls above.
        self._rules.add_rule(seccomp.ERRNO(errno.ENOSYS), "clone3")
        self._rules.add_rule(seccomp.ERRNO(errno.ENOTTY), "ioctl")

    def apply(self) -> None:
        """In the worker, which may signal itself alone."""
        for call in ("kill", "tgkill"):
            self._allow(call, (0, self._seccomp.EQ, os.getpid()))
        self._rules.load()

    def _allow(self, call: str, *conditions: tuple[int, ...]) -> None:
        arguments = (self._seccomp.Arg(*one) for one in conditions)
        self._rules.add_rule(self._seccomp.ALLOW, call, *arguments)
