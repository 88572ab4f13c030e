"""Small JSON files that carry their own checksum, and are numbered: manifests, and batches of verdicts."""

from __future__ import annotations

import hashlib
import json
import re
import uuid
from collections.abc import Iterable
from typing import Any

from archive_restore.archive.folders import Folder, Listed


def _checksum(body: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def seal(body: dict[str, Any]) -> bytes:
    """No two calls give the same bytes, so a writer can tell its own file from a rival's."""
    body = body | {"attempt": uuid.uuid4().hex}
    return json.dumps(body | {"checksum": _checksum(body)}).encode()


def unseal(data: bytes | None) -> dict[str, Any] | None:
    """None if the file is missing, or does not match its checksum."""
    try:
        body = json.loads(data or b"")
        return body if body.pop("checksum") == _checksum(body) else None
    except (ValueError, KeyError, TypeError, AttributeError):
        return None


def numbered_name(subfolder: str, number: int) -> str:
    return f"{subfolder}/{number:012}.json"


def numbers_in(files: Iterable[Listed], subfolder: str) -> list[int]:
    """Of those files that are numbered, and lie in this subfolder itself."""
    pattern = re.compile(rf"{subfolder}/(\d{{12}})\.json")
    return [int(name[1]) for file in files if (name := pattern.fullmatch(file.name))]


def highest_number(folder: Folder, subfolder: str) -> int:
    """-1 if there is no such file."""
    return max(numbers_in(folder.list(subfolder), subfolder), default=-1)


def fault_of(data: bytes | None) -> str:
    """What to say of a file that failed its check."""
    return "is missing" if data is None else "does not match its checksum"
