"""Sorts scans of mixed torn fragments by source and reassembles the originals."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from archive_restore.errors import RestoreError
from archive_restore.settings import Settings, TrainingSettings

if TYPE_CHECKING:
    from archive_restore.api import evaluate, export, gc, ingest, remove, restore, run, simulate, status, train, verify

__all__ = [
    "RestoreError", "Settings", "TrainingSettings", "evaluate", "export", "gc", "ingest", "remove", "restore", "run",
    "simulate", "status", "train", "verify",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """The verbs load on first use, so that `--help` and light workers start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("archive_restore.api"), name)
