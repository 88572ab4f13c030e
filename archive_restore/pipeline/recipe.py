"""Everything besides the fragments that a result depends on: settings, weights and scales."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.geometry.scale import LEVEL_STEPS, described_at, home_levels, reference_dpi, working_zoom
from archive_restore.models.weights import ENCODER, PAIR_NETWORK, SHIPPED, TREES, Weights, read_weights
from archive_restore.pipeline.inventory import Inventory
from archive_restore.settings import Settings, overridden

LAYOUT, JOINS = "result/layout", "result/joins"


@dataclass(frozen=True)
class Level:
    """One working scale."""

    number: int
    zoom: float  # working pixels to each reference pixel
    name: str  # of what its descriptors depend on
    zooms: list[np.ndarray]  # for each batch of scans: each fragment's own zoom, or 0 if it takes no part
    keys: list[str]  # of each batch's described outlines
    leads: np.ndarray  # the live fragments that no coarser level has dealt with in full


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    weights: Weights
    dpi: float
    zoom: float
    scales: np.ndarray  # for each live fragment, reference pixels to each of its own
    levels: list[Level]

    @property
    def name(self) -> str:
        return digest(self.zoom, self.weights.digest(ENCODER, PAIR_NETWORK, TREES), asdict(self.settings))

    def facts(self) -> dict[str, Any]:
        folder = None if self.weights.folder == SHIPPED else str(self.weights.folder)
        return {
            "recipe": self.name,
            "dpi": self.dpi,
            "zoom": self.zoom,
            "settings": asdict(self.settings),
            "weights": folder,
        }


def last_facts(archive: Archive) -> dict[str, Any]:
    """What the last finished run recorded, if there was one."""
    return archive.entries[LAYOUT].facts if LAYOUT in archive.entries else {}


def last_choices(archive: Archive) -> tuple[Settings, Weights]:
    """The last run's settings and weights; the shipped weights, if its own are not on this machine."""
    facts = last_facts(archive)
    folder = Path(facts.get("weights") or SHIPPED)
    return overridden(Settings(), facts.get("settings", {})), read_weights(folder if folder.is_dir() else None)


def choose_recipe(inventory: Inventory, settings: Settings, weights: Weights) -> Recipe:
    last, live, dpi, areas_px = (
        last_facts(inventory.archive),
        inventory.live,
        inventory.dpi,
        inventory.stored["area_px"],
    )
    reference = reference_dpi(dpi[live], areas_px[live], last.get("dpi"))
    scales = np.divide(reference, dpi, out=np.ones(len(dpi)), where=(dpi > 0) & (reference > 0))
    sides_px = np.sqrt(areas_px) * scales
    current = None if last.get("settings", {}).get("zoom") else last.get("zoom")
    zoom = settings.zoom or (working_zoom(sides_px[live], current) if len(live) else current or 1.0)
    homes, levels = home_levels(sides_px, zoom, scales[live].min(initial=1)), []
    bounds = np.searchsorted(inventory.stored_batches, np.arange(1, len(inventory.keys)))
    for number in np.unique(homes[live]).tolist():
        level_zoom = float(zoom * LEVEL_STEPS[number])
        name = digest(level_zoom, weights.digest(ENCODER))
        zooms = np.split(level_zoom * scales * described_at(number, homes, sides_px, zoom), bounds)
        keys = [f"nodes/{digest(key, name, part)}" for key, part in zip(inventory.keys, zooms, strict=True)]
        levels.append(Level(number, level_zoom, name, zooms, keys, homes[live] >= number))
    return Recipe(settings, weights, reference, zoom, scales[live], levels)
