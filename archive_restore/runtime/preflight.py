"""Refuses, before any work, a path that some node of the cluster cannot see."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from archive_restore.archive.folders import DiskFolder, Folder, Span
from archive_restore.errors import RestoreError

if TYPE_CHECKING:
    from archive_restore.runtime.session import Session

Samples = Mapping[Folder, str]  # a file that each folder is known to hold


def _heads(samples: Samples) -> dict[str, bytes | None]:
    found = {folder.url: folder.read([Span(name, 0, 4096)])[0] for folder, name in samples.items()}
    return {url: data if isinstance(data, bytes) else None for url, data in found.items()}


def unseen(url: str, node: str) -> RestoreError:
    return RestoreError(
        f"{url} is not there on every node ({node} lacks it): a cluster needs an s3:// URL, "
        "or a shared disk that is mounted at the same path on all of them"
    )


def check_lasting(*folders: Folder) -> None:
    """A job's working directory is a copy on one node, which Ray deletes when the job ends."""
    for folder in folders:
        if "/runtime_resources/working_dir_files/" in folder.url:
            raise RestoreError(
                f"{folder.url} lies in the job's working directory, which only one node sees and which is deleted with "
                "the job: give an s3:// URL, or a full path on a shared disk"
            )


def check_paths(samples: Samples, executor: Session) -> None:
    """A node that has another folder under the same path is told from the real one by the file's first bytes."""
    on_disk: Samples = {folder: name for folder, name in samples.items() if isinstance(folder, DiskFolder)}
    if on_disk:
        ours = _heads(on_disk)
        for node, theirs in executor.on_other_nodes(_heads, on_disk).items():
            if missing := [url for url in ours if theirs[url] != ours[url]]:
                raise unseen(missing[0], f"node {node}")
