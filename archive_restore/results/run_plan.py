"""Everything besides the fragments that a result depends on: settings, weights and scales."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.manifests import Entry
from archive_restore.geometry.scale import reference_dpi, scales_to_reference
from archive_restore.materials.planning import KnownZooms, LevelChoice, Sizes
from archive_restore.materials.protocol import Material
from archive_restore.materials.registry import MATERIAL_BY_CODE, material_named
from archive_restore.materials.weights_folders import Models
from archive_restore.models.weights import ENCODER, PAIR_NETWORK, TREES, Weights
from archive_restore.results.inventory import Inventory
from archive_restore.results.perspectives import zooms_of
from archive_restore.results.stored_result import last_metadata
from archive_restore.results.tunings import base_name, tuning_key, with_tuned_encoder
from archive_restore.settings import SearchSettings, Settings

DESCRIPTION_VERSION = 2  # goes up when a describer stores something new, so that every fragment is described again


@dataclass(frozen=True)
class WorkingScale:
    """What a task needs to know of a pyramid level."""

    weights: Weights
    number: int  # of the level
    zoom: float  # working pixels to each reference pixel
    dpi: float  # of the reference pixels; 0 if it is not known
    population: int  # live fragments of the material

    @property
    def material(self) -> Material:
        return material_named(self.weights.material)


@dataclass(frozen=True)
class PyramidLevel:
    """One working scale of one material. Each has its own descriptors, index and rounds."""

    scale: WorkingScale
    descriptor_digest: str  # of what its descriptors depend on
    join_digest: str  # of what its joins depend on
    zooms: list[np.ndarray]  # for each batch of scans: each fragment's own zoom, or 0 if it takes no part
    keys: list[str]  # of each batch's described outlines
    leads: np.ndarray  # the live fragments that no coarser level has dealt with in full

    def search_settings(self, settings: Settings) -> SearchSettings:
        stride = self.scale.material.rules.query_stride_factor * settings.search.query_every
        return replace(settings.search, query_every=stride)


@dataclass(frozen=True)
class RunPlan:
    settings: Settings
    # As a result stores it, by the name of each material that the archive holds. `recipe` is its levels' join digest.
    materials: dict[str, dict[str, Any]]
    scales: np.ndarray  # for each live fragment, reference pixels to each of its own
    levels: list[PyramidLevel]
    models: Models  # as they were given or shipped. The levels have the tuned encoders
    tunings: dict[str, Entry]  # those that hold for these models and scales, by key

    def metadata(self) -> dict[str, Any]:
        return {"settings": asdict(self.settings), "materials": self.materials}

    def continues(self, metadata: dict[str, Any], codes: np.ndarray) -> np.ndarray:
        """For fragments of these materials, whether the run that left `metadata` would have treated them alike."""
        last = metadata.get("materials", {})
        alike = [name for name, now in self.materials.items() if name in last and last[name]["recipe"] == now["recipe"]]
        return np.isin(codes, [material_named(name).code for name in alike])


class _MaterialPlan(NamedTuple):
    metadata: dict[str, Any]
    scales: np.ndarray  # for each of its stored fragments
    levels: list[PyramidLevel]
    tunings: dict[str, Entry]  # its own, if it has one that holds


def _pyramid_level(
    inventory: Inventory, own: np.ndarray, sizes: Sizes, choice: LevelChoice, scale: WorkingScale, join_digest: str
) -> PyramidLevel:
    """Spreads a material's choice, which is over its `own` stored fragments, over the whole archive."""
    zooms = np.zeros(len(inventory.batches.fragments))
    zooms[own] = np.where(choice.takes_part, scale.zoom * sizes.scale, 0)
    zooms[inventory.in_lost_scans] = 0
    leads = np.zeros(len(inventory.batches.fragments), bool)
    leads[own] = choice.leads

    batch_starts = np.searchsorted(inventory.batches.fragment_batches, np.arange(1, len(inventory.batches.keys)))
    zooms_by_batch = np.split(zooms, batch_starts)
    descriptor_digest = digest(DESCRIPTION_VERSION, scale.zoom, scale.weights.digest(ENCODER))
    keys = [
        f"nodes/{digest(scans_key, descriptor_digest, batch_zooms)}"
        for scans_key, batch_zooms in zip(inventory.batches.keys, zooms_by_batch, strict=True)
    ]
    return PyramidLevel(scale, descriptor_digest, join_digest, zooms_by_batch, keys, leads[inventory.live])


def _plan_material(
    inventory: Inventory,
    own: np.ndarray,
    weights: Weights,
    settings: Settings,
    last_run: dict[str, Any],
    tunings: Mapping[str, Entry],
) -> _MaterialPlan:
    """`own` are the places in `inventory.batches.fragments` of the fragments that these weights are for."""
    rules = material_named(weights.material).rules
    last = last_run.get("materials", {}).get(weights.material, {})
    is_live = np.isin(own, inventory.live)
    areas_px = inventory.batches.fragments["area_px"][own]
    scan_dpi = inventory.dpi[own]

    dpi = reference_dpi(scan_dpi[is_live], areas_px[is_live], last.get("dpi"))
    ids = inventory.batches.fragments["id"][own]
    scales = scales_to_reference(scan_dpi, dpi) * zooms_of(inventory.straightenings, ids)
    sizes = Sizes(
        length_px=inventory.batches.fragments["length_px"][own] * scales,
        side_px=np.sqrt(areas_px) * scales,
        scale=scales,
        is_live=is_live,
        is_slab=inventory.batches.fragments["slab"][own],
        dpi=dpi,
    )
    last_was_stated = bool(last_run.get("settings", {}).get("zoom"))
    zoom = rules.working_zoom(sizes, KnownZooms(settings.zoom, last.get("zoom"), last_was_stated))

    key = tuning_key(weights.material)
    is_tuned = settings.tune_encoder and key in tunings and tunings[key].metadata["base"] == base_name(weights, zoom)
    own_tunings = {key: tunings[key]} if is_tuned else {}
    weights = with_tuned_encoder(inventory.archive.segments, weights, own_tunings.get(key))

    model_digest = weights.digest(ENCODER, PAIR_NETWORK, TREES)
    join_digest = digest(zoom, model_digest, asdict(settings))
    levels = []
    for choice in rules.pyramid(sizes, zoom):
        scale = WorkingScale(weights, choice.number, float(zoom * choice.step), dpi, int(is_live.sum()))
        levels.append(_pyramid_level(inventory, own, sizes, choice, scale, join_digest))

    folder = None if weights.shipped else str(weights.folder)
    metadata = {"recipe": join_digest, "dpi": dpi, "zoom": zoom, "weights": folder, "model": model_digest}
    return _MaterialPlan(metadata, scales, levels, own_tunings)


def plan_run(
    inventory: Inventory, settings: Settings, models: Models, tunings: Mapping[str, Entry] | None = None
) -> RunPlan:
    """It keeps the last run's scales while they will do, so that a growing archive is not described again.

    Unless other `tunings` are given, it takes the archive's.
    """
    tunings = inventory.archive.entries if tunings is None else tunings
    last_run = last_metadata(inventory.archive)
    scales = np.ones(len(inventory.batches.fragments))
    materials = {}
    in_force: dict[str, Entry] = {}
    levels = []
    for code in np.unique(inventory.materials[inventory.live]).tolist():
        name = MATERIAL_BY_CODE[code].name
        own = np.flatnonzero(inventory.materials == code)
        planned = _plan_material(inventory, own, models[name], settings, last_run, tunings)
        materials[name] = planned.metadata
        scales[own] = planned.scales
        levels += planned.levels
        in_force |= planned.tunings
    return RunPlan(settings, materials, scales[inventory.live], levels, models, in_force)
