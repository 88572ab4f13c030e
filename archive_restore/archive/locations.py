"""From what a user types to a folder."""

from __future__ import annotations

import os
import re
from pathlib import Path

from archive_restore.archive.disk import DiskFolder
from archive_restore.archive.folders import Folder
from archive_restore.errors import StorageError

Location = str | os.PathLike[str]


def open_folder(location: Location) -> Folder:
    """A path, or an `s3://bucket/prefix` URL. It need not exist yet."""
    url = os.fspath(location)
    if url.lower().startswith("s3://"):
        from archive_restore.archive.s3 import S3Folder  # s3fs takes half a second to import

        return S3Folder("s3://" + url[len("s3://") :].strip("/"))
    if re.match(r"\w+://", url) or not url:
        raise StorageError(f"{url!r} is neither a path nor an s3:// URL")
    return DiskFolder(Path(url).expanduser().resolve().as_posix())


def open_parent(location: Location) -> tuple[Folder, str]:
    """The folder that holds a file, and the file's name in it."""
    parent, _, name = open_folder(location).url.rpartition("/")
    return open_folder(parent or "/"), name
