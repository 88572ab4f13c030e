"""Refuses, before any work, a path that some node of the cluster cannot see."""

from __future__ import annotations

from collections.abc import Mapping

from archive_restore.archive.disk import DiskFolder
from archive_restore.archive.folders import Folder, Span
from archive_restore.errors import RestoreError
from archive_restore.runtime.executor import Executor

Samples = Mapping[Folder, str]  # a file that each folder is known to hold

HEAD_BYTES = 4096
JOB_WORKING_FOLDER = "/runtime_resources/working_dir_files/"  # part of the path that Ray gives it


def unseen(url: str, node: str) -> RestoreError:
    return RestoreError(
        f"{url} is not there on every node ({node} lacks it): a cluster needs an s3:// URL, "
        "or a shared disk that is mounted at the same path on all of them"
    )


def check_lasting(*folders: Folder) -> None:
    """A job's working directory is a copy on one node, which Ray deletes when the job ends."""
    for folder in folders:
        if JOB_WORKING_FOLDER in folder.url:
            raise RestoreError(
                f"{folder.url} lies in the job's working directory, which only one node sees and which is deleted with "
                "the job: give an s3:// URL, or a full path on a shared disk"
            )


def check_paths(samples: Samples, executor: Executor) -> None:
    """A node that has another folder under the same path is told from the real one by the file's first bytes."""
    on_disk: Samples = {folder: name for folder, name in samples.items() if isinstance(folder, DiskFolder)}
    if not on_disk:
        return
    ours = _heads(on_disk)
    for node, theirs in executor.on_other_nodes(_heads, on_disk).items():
        for url, head in ours.items():
            if theirs[url] != head:
                raise unseen(url, f"node {node}")


def _heads(samples: Samples) -> dict[str, bytes | None]:
    """The first bytes of each sample by its folder's URL, or None where they cannot be read."""
    heads = {}
    for folder, name in samples.items():
        (head,) = folder.read([Span(name, 0, HEAD_BYTES)])
        heads[folder.url] = head if isinstance(head, bytes) else None
    return heads
