"""Straighten: estimate the perspective of the photographs that a run has worked on, from the seams that it found.

A *photograph* is a plate with no resolution in its tags. A flatbed scanner writes one, and a cut-out is no plate.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy  # it loads a subpackage when that is first used

from archive_restore.archive.tables import JOIN, PERSPECTIVE
from archive_restore.clustering.labelling import component_labels, members_of
from archive_restore.matching.constraints import has_pose
from archive_restore.results.inventory import Inventory
from archive_restore.results.join_store import StoredJoins
from archive_restore.results.joins import among, renumbered, touching
from archive_restore.results.run_plan import RunPlan, WorkingScale
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers
from archive_restore.stages.partition import pack
from archive_restore.stages.straightening_task import PhotographedPieces, better_perspectives

MOST_PIECES_TRIED = 48  # of a material, for every pair to be tried at every zoom: that takes a few seconds
MOST_PIECES_FITTED = 2000  # in one task
LEAST_PROBABILITY = 0.1  # of a seam that was not joined: a perspective may be all that is wrong with it


class _Group(NamedTuple):
    """Fragments that are fitted together."""

    numbers: np.ndarray
    is_free: np.ndarray  # whether the perspective of each one's scan may change
    scale: WorkingScale


def _seams_touching(joins: StoredJoins, ids: np.ndarray) -> np.ndarray:
    """A task. Of `JOIN`."""
    seams = [np.empty(0, JOIN)]
    for table in joins.parts():
        is_likely = table["used"] | (table["probability"] >= LEAST_PROBABILITY)
        seams.append(table[is_likely & has_pose(table) & touching(table, ids)])
    return np.concatenate(seams)


def _bounded_parts(scan_of: np.ndarray, weights: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Labels the scans that the seams from `a` to `b` link. Too large a whole is cut where few seams cross."""
    links = scipy.sparse.csr_array((np.ones(len(a)), (scan_of[a], scan_of[b])), (len(weights), len(weights)))
    wholes = component_labels(len(weights), scan_of[a], scan_of[b])
    neighbours_first = scipy.sparse.csgraph.reverse_cuthill_mckee(links)
    shares = np.zeros(len(weights), int)
    for places in members_of(wholes[neighbours_first]):
        scans = neighbours_first[places]
        shares[scans] = np.cumsum(weights[scans]) // MOST_PIECES_FITTED
    return np.unique(shares * len(weights) + wholes, return_inverse=True)[1]


def _groups(
    inventory: Inventory, is_own: np.ndarray, is_examined: np.ndarray, seams: np.ndarray, scale: WorkingScale
) -> Iterator[_Group]:
    """Of one material. Pieces that are not examined, such as those from a scanner, anchor those that they touch."""
    if is_own.sum() <= MOST_PIECES_TRIED:
        yield _Group(np.flatnonzero(is_own), inventory.is_photographed[is_own], scale)
        return
    _, a, b = among(seams, inventory.ids)
    _, scan_of = np.unique(inventory.batches.fragments["content"][inventory.live], return_inverse=True)
    is_seamed = is_own & np.isin(np.arange(len(is_own)), [a, b])
    weights = np.bincount(scan_of, is_seamed & is_examined).astype(int)
    inner = is_examined[a] & is_examined[b]
    parts = _bounded_parts(scan_of, weights, a[inner], b[inner])
    task_of = pack(np.bincount(parts, weights).astype(int), MOST_PIECES_FITTED)[parts][scan_of]
    fitted = np.flatnonzero(is_seamed & is_examined)
    for members in members_of(task_of[fitted]):
        free = fitted[members]
        neighbours = np.union1d(a[np.isin(b, free)], b[np.isin(a, free)])
        numbers = np.union1d(free, neighbours[~is_examined[neighbours]])
        yield _Group(numbers, np.isin(numbers, free), scale)


def _task_input(inventory: Inventory, plan: RunPlan, group: _Group, seams: np.ndarray) -> PhotographedPieces:
    fragments = inventory.batches.fragments[inventory.live[group.numbers]]
    return PhotographedPieces(
        scans=inventory.reader().part(group.numbers),
        fragments=fragments,
        scales=plan.scales[group.numbers],
        is_free=group.is_free,
        rulers=np.array([inventory.ruler_of(content) for content in fragments["content"].tolist()]),
        known=inventory.perspectives[np.isin(inventory.perspectives["content"], fragments["content"])],
        joins=renumbered(seams, inventory.ids[group.numbers]),
        trial_scale=group.scale if group.scale.population <= MOST_PIECES_TRIED else None,
        settings=plan.settings.assembly,
    )


def _main_scales(plan: RunPlan) -> Iterator[WorkingScale]:
    """Of each material whose photographs can be put straight: its level that is nearest to its working zoom."""
    for name, material in plan.materials.items():
        scales = [level.scale for level in plan.levels if level.scale.weights.material == name]
        if scales and scales[0].material.rules.seams_show_perspective:
            yield min(scales, key=lambda scale: abs(np.log(scale.zoom / material["zoom"])))


def straighten(
    inventory: Inventory, workers: Workers, plan: RunPlan, joins: StoredJoins, changed: np.ndarray
) -> Inventory | None:
    """The inventory with better perspectives, if the seams clearly call for any. `changed` is by fragment."""
    if not inventory.is_photographed.any():
        return None
    contents = inventory.batches.fragments["content"][inventory.live]
    is_examined = np.isin(contents, contents[changed & inventory.is_photographed])
    inputs = []
    for scale in _main_scales(plan):
        is_own = inventory.materials[inventory.live] == scale.material.code
        if (is_own & is_examined).any() and is_own.sum() > 1:
            seams = workers.call(_seams_touching, joins, inventory.ids[is_own & is_examined])
            groups = _groups(inventory, is_own, is_examined, seams, scale)
            inputs += [_task_input(inventory, plan, group, seams) for group in groups]

    def start(number: int) -> Future:
        return workers.executor.submit(better_perspectives, inputs[number])

    results = dict(workers.results("straighten", range(len(inputs)), start))
    better = np.concatenate([np.empty(0, PERSPECTIVE), *(results[number] for number in range(len(inputs)))])
    if not len(better):
        return None
    rows = np.concatenate([better, inventory.perspectives])
    _, latest = np.unique(rows["content"], return_index=True)
    return inventory.with_perspectives(rows[latest])
