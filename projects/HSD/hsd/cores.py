"""This process's cores and memory. In a container, the machine's own count of cores can be far more."""

from __future__ import annotations

import ctypes
import math
import os
import platform
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

MEMBERSHIPS, CONTROL_GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# From glibc's malloc.h.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([allowed, *map(math.ceil, _quotas())])


def thread_limit() -> int | None:
    """The threads to give a library that counts the machine's cores, or None if its own count will do."""
    cores = usable_cores()
    return cores if cores < (os.cpu_count() or 1) else None


def limit_opencv_threads() -> None:
    import cv2

    cv2.setNumThreads(min(cv2.getNumThreads(), usable_cores()))


def reuse_freed_memory() -> None:
    """Stop glibc from handing every large array back to the kernel, only to fault it in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 2**29)
        libc.mallopt(M_TRIM_THRESHOLD, 2**30)


def read_ahead[Item, Result](function: Callable[[Item], Result], items: Iterable[Item], depth: int) -> Iterator[Result]:
    """`map` on threads that stay at most `depth` items ahead of the caller."""
    with ThreadPoolExecutor(min(depth, usable_cores())) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _quotas() -> Iterator[float]:
    """In cores, of this process's control group and those above it, where systemd and Kubernetes also set them."""
    for line in MEMBERSHIPS.read_text().splitlines() if MEMBERSHIPS.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers:
            root, files = CONTROL_GROUPS, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            root, files = CONTROL_GROUPS / "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError):  # a container sees only the lower groups
                quota, period = (word for name in files for word in (root / folder / name).read_text().split())
                if quota.isdecimal():
                    yield int(quota) / int(period)
