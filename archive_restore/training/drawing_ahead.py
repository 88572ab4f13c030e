"""Lets worker processes compute ahead whatever follows from its number alone."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import cv2
import faiss
import torch
from torch.utils.data import DataLoader, Dataset

Item = TypeVar("Item")


def worker_count() -> int:
    """One for each core, but for the one that trains."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return cores - 1


class _Numbered(Dataset, Generic[Item]):
    def __init__(self, compute: Callable[[int], Item]) -> None:
        self.compute = compute

    def __getitem__(self, number: int) -> Item:
        """With one of torch's threads, in a worker or not, so that the rounding is the same."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            return self.compute(number)
        finally:
            torch.set_num_threads(threads)


def _start_worker(_: int) -> None:
    """The workers fill the cores, and a forked process cannot use its parent's thread pools."""
    cv2.setNumThreads(0)
    faiss.omp_set_num_threads(1)


def _unchanged(item: Any) -> Any:
    return item


def computed_ahead(
    compute: Callable[[int], Item], numbers: Sequence[int], workers: int, ahead_per_worker: int
) -> Iterator[Item]:
    """`compute` of each number, in order. With no workers, it runs in this process. It must not use a GPU."""
    workers = min(workers, len(numbers) - 1) if numbers else 0
    yield from DataLoader(
        _Numbered(compute),
        batch_size=None,
        sampler=numbers,
        collate_fn=_unchanged,
        num_workers=workers,
        prefetch_factor=ahead_per_worker if workers else None,
        worker_init_fn=_start_worker,
        generator=torch.Generator(),  # or it would draw from torch's own
    )
