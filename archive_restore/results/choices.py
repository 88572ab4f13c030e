"""The settings and weights that the user chose. The archive keeps them, weights and all, until others are given."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.migrations import weights_folders
from archive_restore.archive.segment_files import Column
from archive_restore.archive.tables import pack_json, unpack_json
from archive_restore.errors import WeightsError
from archive_restore.materials.weights_folders import Models, weights_from_files
from archive_restore.results.stored_result import last_metadata
from archive_restore.settings import Settings, overridden

CHOICES = "choices/run"


class Choices(NamedTuple):
    settings: Settings
    models: Models

    @property
    def own_weights(self) -> Models:
        """Without the shipped ones, which follow the release."""
        own = Models()
        own.update({material: weights for material, weights in self.models.items() if not weights.shipped})
        return own


def _folders_not_kept(archive: Archive) -> list[Path]:
    """Of the weights that the last run used, where the archive has no copy of them."""
    return [] if CHOICES in archive.entries else weights_folders(last_metadata(archive))


def last_choices(archive: Archive) -> Choices:
    if CHOICES not in archive.entries:
        settings = overridden(Settings(), last_metadata(archive).get("settings", {}))
        return Choices(settings, Models(folder for folder in _folders_not_kept(archive) if folder.is_dir()))
    segment = archive.segment(CHOICES)
    stored = unpack_json(archive.segments.read([segment], "choices")[0])
    models = Models()
    for material, weights in stored["weights"].items():
        rows = archive.segments.read_rows([(segment, row) for row in range(len(weights["files"]))], material)
        files = {name: row.tobytes() for name, row in zip(weights["files"], rows, strict=True)}
        models[material] = weights_from_files(Path(weights["folder"]), files)
    return Choices(overridden(Settings(), stored["settings"]), models)


def choose(archive: Archive, settings: Settings | None, given: Models, defaults: bool) -> Choices:
    """What is given, and for the rest the last choices; or the defaults, if they are asked for."""
    if defaults:
        return Choices(settings or Settings(), given)
    gone = [folder for folder in _folders_not_kept(archive) if not folder.is_dir()]
    if gone and not given:
        raise WeightsError(f"the last run used the weights in {gone[0]}, which is gone: give --weights, or --defaults")
    last = last_choices(archive)
    last.models.update(given)
    return Choices(settings or last.settings, last.models)


def remember(archive: Archive, choices: Choices) -> None:
    last = last_choices(archive)
    own = choices.own_weights
    unchanged = choices.settings == last.settings and own == last.own_weights
    all_defaults = choices.settings == Settings() and not own
    if unchanged and (CHOICES in archive.entries or all_defaults) and not _folders_not_kept(archive):
        return
    stored = {
        "settings": {} if choices.settings == Settings() else asdict(choices.settings),
        "weights": {
            name: {"folder": str(weights.folder), "files": list(weights.files)} for name, weights in own.items()
        },
    }
    columns: dict[str, Column] = {"choices": pack_json(stored)}
    for material, weights in own.items():
        columns[material] = [np.frombuffer(data, np.uint8) for data in weights.files.values()]
    archive.keep(CHOICES, columns)
