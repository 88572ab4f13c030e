"""The `--out` folder of a training or a refit, where only what the same training wrote may be replaced."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from archive_restore.archive.locations import open_folder
from archive_restore.errors import SettingsError

PROVENANCE = "provenance.json"
PLAN = "plan.json"
CHECKPOINT_PATTERNS = ("*.pt", "*.partial", "heap-*.safetensors")


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _not_ours(path: Path) -> SettingsError:
    return SettingsError(
        f"{path} was not written by this training, or has changed since, and would be overwritten: choose another --out"
    )


def _read_object(path: Path) -> dict[str, Any] | None:
    """The JSON object in one of our files, or None if the file is not there."""
    if not os.path.lexists(path):
        return None
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise _not_ours(path) from error
    if not isinstance(content, dict):
        raise _not_ours(path)
    return content


def _check_is_folder(path: Path) -> None:
    if os.path.lexists(path) and not path.is_dir():
        raise SettingsError(f"{path} is not a folder: choose another --out")


@dataclass(frozen=True)
class WeightsOutput:
    """`PROVENANCE`, in the folder, names the training and holds the checksums of the files that it wrote."""

    folder: Path
    training: str  # a digest of all that the weights depend on

    def check(self, names: Iterable[str]) -> None:
        """Raises unless these files can be written without loss to the user."""
        _check_is_folder(self.folder)
        written = self._written()
        for name in names:
            path = self.folder / name
            is_ours = path.is_file() and _checksum(path.read_bytes()) in written.get(name, [])
            if os.path.lexists(path) and not is_ours:
                raise _not_ours(path)

    def write(self, files: Mapping[str, bytes]) -> None:
        """The checksums go first, and earlier ones are kept, so that an interruption leaves no file unaccounted for."""
        self.check(files)  # again, since a training takes hours
        written = self._written()
        checksums = {name: sorted({*written.get(name, []), _checksum(data)}) for name, data in files.items()}
        provenance = json.dumps({"training": self.training, "sha256": checksums}, indent=2)
        folder = open_folder(self.folder)
        folder.write({PROVENANCE: provenance.encode()})
        folder.write(files)

    def _written(self) -> dict[str, list[str]]:
        provenance = _read_object(self.folder / PROVENANCE)
        if provenance is None:
            return {}
        if not isinstance(provenance.get("sha256"), dict):
            raise _not_ours(self.folder / PROVENANCE)
        if provenance.get("training") != self.training:
            raise SettingsError(f"{self.folder} holds the weights of another training: choose another --out")
        return provenance["sha256"]


def check_checkpoints(folder: Path, plan: Mapping[str, object]) -> None:
    """Raises unless the folder is free for checkpoints, or holds those of a training with this very plan."""
    _check_is_folder(folder)
    saved = _read_object(folder / PLAN)
    if saved is None:
        strangers = [path for pattern in CHECKPOINT_PATTERNS for path in folder.glob(pattern)]
        if strangers:
            raise _not_ours(strangers[0])
    elif saved != plan:
        changed = ", ".join(name for name in {**plan, **saved} if saved.get(name) != plan.get(name))
        raise SettingsError(f"{folder} belongs to a training with other {changed}: choose another --out")


def begin_checkpoints(folder: Path, plan: Mapping[str, object]) -> None:
    open_folder(folder).write({PLAN: json.dumps(plan).encode()})
