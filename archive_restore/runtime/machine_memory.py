"""How much memory this machine has for the tasks that declare theirs."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import psutil

SHARE_FOR_TASKS = 0.7  # the rest is for the driver, the workers' libraries and the values between tasks
CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def memory_for_tasks() -> int:
    """In bytes. A container may have less than its machine."""
    limits = [psutil.virtual_memory().total]
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(path.read_text()))
    return int(SHARE_FOR_TASKS * min(limits))
