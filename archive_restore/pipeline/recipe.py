"""Everything besides the fragments that a result depends on."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from archive_restore.archive.archive import Archive, digest
from archive_restore.geometry.scale import working_zoom
from archive_restore.models.weights import ENCODER, PAIR_NETWORK, TREES, Weights, read_weights
from archive_restore.pipeline.inventory import Inventory
from archive_restore.settings import Settings, overridden

LAYOUT, JOINS = "result/layout", "result/joins"


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    weights: Weights
    weights_folder: Path | None  # None for the shipped ones
    zoom: float

    @property
    def description(self) -> str:
        """Names what the descriptors depend on."""
        return digest(self.zoom, self.weights.digest(ENCODER))

    @property
    def name(self) -> str:
        return digest(self.description, self.weights.digest(PAIR_NETWORK, TREES), asdict(self.settings))

    def facts(self) -> dict[str, Any]:
        folder = self.weights_folder and str(self.weights_folder.resolve())
        return {"recipe": self.name, "zoom": self.zoom, "settings": asdict(self.settings), "weights": folder}


def last_facts(archive: Archive) -> dict[str, Any]:
    """What the last finished run recorded, if there was one."""
    return archive.entries[LAYOUT].facts if LAYOUT in archive.entries else {}


def last_choices(archive: Archive) -> tuple[Settings, Path | None]:
    facts = last_facts(archive)
    return overridden(Settings(), facts.get("settings", {})), facts.get("weights") and Path(facts["weights"])


def choose_recipe(inventory: Inventory, settings: Settings, weights_folder: Path | None) -> Recipe:
    areas, last = inventory.stored["area_px"][inventory.live], last_facts(inventory.archive)
    current = None if last.get("settings", {}).get("zoom") else last.get("zoom")
    zoom = settings.zoom or (working_zoom(areas, current) if len(areas) else current or 1.0)
    return Recipe(settings, read_weights(weights_folder), weights_folder, zoom)
