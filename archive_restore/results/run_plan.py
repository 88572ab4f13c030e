"""Everything besides the fragments that a result depends on: settings, weights and scales."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.geometry import scale
from archive_restore.materials.weights_folders import Models
from archive_restore.models.weights import ENCODER, PAIR_NETWORK, TREES, Weights
from archive_restore.results.inventory import Inventory
from archive_restore.results.stored_result import last_metadata
from archive_restore.settings import MATERIALS, SearchSettings, Settings, overridden


@dataclass(frozen=True)
class Scale:
    """One working scale of one material."""

    weights: Weights
    number: int
    zoom: float  # working pixels to each reference pixel
    dpi: float  # of the reference pixels; 0 if it is not known
    population: int  # live fragments of the material


@dataclass(frozen=True)
class PyramidLevel:
    scale: Scale
    name: str  # of what its descriptors depend on
    recipe: str  # of what its joins depend on
    zooms: list[np.ndarray]  # for each batch of scans: each fragment's own zoom, or 0 if it takes no part
    keys: list[str]  # of each batch's described outlines
    leads: np.ndarray  # the live fragments that no coarser level has dealt with in full

    def search(self, settings: Settings) -> SearchSettings:
        """A strip's edges are ten times as long as a torn piece's, and one of its stretches says more."""
        sparser = 3 if self.scale.weights.material == "strips" else 1
        return replace(settings.search, query_every=sparser * settings.search.query_every)


@dataclass(frozen=True)
class RunPlan:
    settings: Settings
    materials: dict[str, dict[str, Any]]  # for each that the archive holds: the name of its recipe, and its parts
    scales: np.ndarray  # for each live fragment, reference pixels to each of its own
    levels: list[PyramidLevel]

    def metadata(self) -> dict[str, Any]:
        return {"settings": asdict(self.settings), "materials": self.materials}

    def continues(self, metadata: dict[str, Any], materials: np.ndarray) -> np.ndarray:
        """For fragments of these materials, whether the run that left `metadata` would have treated them alike."""
        last = metadata.get("materials", {})
        same = [m in last and last[m]["recipe"] == self.materials.get(m, {}).get("recipe") for m in MATERIALS]
        return np.array(same)[materials]


def last_choices(archive: Archive) -> tuple[Settings, Models]:
    """The last run's settings and weights; the shipped weights, if its own are not on this machine."""
    metadata = last_metadata(archive)
    folders = [Path(part["weights"]) for part in metadata.get("materials", {}).values() if part["weights"]]
    return overridden(Settings(), metadata.get("settings", {})), Models(folder for folder in folders if folder.is_dir())


def _outline_levels(sides_px: np.ndarray, live: np.ndarray, zoom: float, finest: float) -> Iterator[tuple[Any, ...]]:
    """Each level's number and step, who takes part, and who leads."""
    homes = scale.home_levels(sides_px, zoom, finest)
    for number in np.unique(homes[live]).tolist():
        yield number, scale.LEVEL_STEPS[number], scale.described_at(number, homes, sides_px, zoom), homes >= number


def _strip_levels(lengths_px: np.ndarray, live: np.ndarray, zoom: float) -> Iterator[tuple[Any, ...]]:
    homes = scale.strip_levels(lengths_px, zoom)
    for number in np.unique(homes[live]).tolist():
        yield number, scale.STRIP_STEPS[number], homes == number, homes == number


def plan_run(inventory: Inventory, settings: Settings, models: Models) -> RunPlan:
    metadata, stored = last_metadata(inventory.archive), inventory.stored
    bounds = np.searchsorted(inventory.stored_batches, np.arange(1, len(inventory.keys)))
    scales, materials, levels = np.ones(len(stored)), dict[str, dict[str, Any]](), []
    for kind in np.unique(inventory.materials[inventory.live]).tolist():
        material, own = MATERIALS[kind], np.flatnonzero(inventory.materials == kind)
        weights, last = models[material], metadata.get("materials", {}).get(material, {})
        live, dpi, areas_px = np.isin(own, inventory.live), inventory.dpi[own], stored["area_px"][own]
        reference = scale.reference_dpi(dpi[live], areas_px[live], last.get("dpi"))
        scales[own] = np.divide(reference, dpi, out=np.ones(len(dpi)), where=(dpi > 0) & (reference > 0))
        if material == "strips":
            lengths_px = stored["length_px"][own] * scales[own]
            zoom = scale.strip_zoom(lengths_px[live], last.get("zoom"))
            parts = _strip_levels(lengths_px, live, zoom)
        else:
            sides_px, current = np.sqrt(areas_px) * scales[own], not metadata.get("settings", {}).get("zoom")
            zoom = settings.zoom or scale.working_zoom(sides_px[live], last.get("zoom") if current else None)
            parts = _outline_levels(sides_px, live, zoom, scales[own][live].min(initial=1))
        recipe = digest(zoom, model := weights.digest(ENCODER, PAIR_NETWORK, TREES), asdict(settings))
        folder = None if weights.shipped else str(weights.folder)
        materials[material] = {"recipe": recipe, "dpi": reference, "zoom": zoom, "weights": folder, "model": model}
        for number, step, takes_part, leading in parts:
            at = Scale(weights, number, float(zoom * step), reference, int(live.sum()))
            name, zooms, leads = (
                digest(at.zoom, weights.digest(ENCODER)),
                np.zeros(len(stored)),
                np.zeros(len(stored), bool),
            )
            zooms[own], leads[own] = at.zoom * scales[own] * takes_part, leading
            batches = np.split(zooms, bounds)
            keys = [f"nodes/{digest(key, name, part)}" for key, part in zip(inventory.keys, batches, strict=True)]
            levels.append(PyramidLevel(at, name, recipe, batches, keys, leads[inventory.live]))
    return RunPlan(settings, materials, scales[inventory.live], levels)
