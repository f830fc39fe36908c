"""What a submission may use. docs/grading.md states these to learners."""

import os
import resource
from pathlib import Path

MIB = 2**20

SOURCE_BYTES = MIB
NOTEBOOK_BYTES = 16 * MIB  # with its outputs; its code counts as source
MEMORY_BYTES = 1024 * MIB
# Gradescope's container has 768 MB, of which the judge with torch takes about 300.
GRADESCOPE_MEMORY_BYTES = 384 * MIB
THREADS = 64
MOST_KERNEL_THREADS = 8
ARGUMENT_BYTES = 256 * MIB  # of all the arrays that one file is ever given
RESULT_BYTES = 8 * MIB  # of the arrays in one result
RESULT_ITEMS = 20_000  # of the lists in one result
REPLY_BYTES = 32 * MIB
PRINTED_BYTES = 1000  # kept from each call
PRINTED_BYTES_ON_REQUEST = 20_000  # the same, when single rows are asked for

# Time is CPU time plus time asleep, so waiting for a core on a busy machine is free.
CALL_SECONDS = 3.0
# For a function that has timed out before, or a file that has used up its total.
SHORT_CALL_SECONDS = 0.2
FILE_SECONDS = 60
PARSING_SECONDS_PER_MIB = 10  # on top of the time for the import
STATEMENTS_GIVEN_UP = 3  # top-level ones that may hang or crash; one more costs the whole file
WALL_SECONDS = 60  # for one call, whatever it does


def cores() -> int:
    usable = getattr(os, "sched_getaffinity", None)  # macOS has none
    return len(usable(0)) if usable else os.cpu_count() or 1


def kernel_threads() -> int:
    """How many threads a compiled kernel gets. At least two, or a race would never show."""
    return min(max(2, cores()), MOST_KERNEL_THREADS)


def has_room(folder: Path, size: int) -> bool:
    disk, (largest_file, _) = os.statvfs(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    is_allowed = largest_file == resource.RLIM_INFINITY or largest_file >= size
    return is_allowed and disk.f_bavail * disk.f_frsize >= size
