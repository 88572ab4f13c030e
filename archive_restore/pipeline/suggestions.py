"""Looks at fragments as if none were joined, in this process: for a reviewer's questions, and for refitting."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from archive_restore.archive.tables import JOIN
from archive_restore.geometry.poses import Pose, flipped
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.matching.constraints import CONSTRAINT
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.results.run_state import ActiveSet
from archive_restore.results.stored_result import last_metadata
from archive_restore.results.vetting import stored_corrections, with_lowered_candidates
from archive_restore.retrieval.votes import CANDIDATE, distinct_pairs
from archive_restore.runtime.workers import Workers
from archive_restore.stages.embed import EmbeddedLevel
from archive_restore.stages.index import update_index
from archive_restore.stages.loaded_partition import LoadedPartition, TaskContext
from archive_restore.stages.retrieve import retrieve_here

NO_QUERIES = np.empty(0, int)


class LoosePartition(NamedTuple):
    partition: LoadedPartition
    candidates: np.ndarray  # in its own numbers


def _best_level(loaded: LoadedArchive, numbers: np.ndarray) -> EmbeddedLevel:
    """The one that describes most of these fragments; of several, the one at which most of them lead."""
    return max(loaded.levels, key=lambda at: (at.described[numbers].sum(), at.level.leads[numbers].sum()))


def _search_all(loaded: LoadedArchive, embedded: EmbeddedLevel, queries: np.ndarray) -> np.ndarray:
    """The candidates of these fragments, among the whole outlines of all the others."""
    described = embedded.described
    queries = queries[described[queries]]
    if not len(queries):
        return np.empty(0, CANDIDATE)
    settings = loaded.plan.settings
    with Workers() as workers:
        index = update_index(loaded.inventory, workers, embedded, settings.search)
    everyone = ActiveSet(loaded.loose.assembly_of, np.where(described, ALL_FREE, 0), active=described, leads=described)
    return retrieve_here(embedded.reader, everyone, index, queries, embedded.level.search_settings(settings))


def loose_partition(loaded: LoadedArchive, numbers: np.ndarray, queries: np.ndarray) -> LoosePartition | None:
    """These fragments, with the candidates that the search finds for `queries`. None if none of them is described."""
    embedded = _best_level(loaded, numbers)
    if not embedded.described[numbers].any():
        return None
    candidates = _search_all(loaded, embedded, queries)
    settings = replace(loaded.plan.settings.assembly, ribbon_matcher=False)
    context = TaskContext(embedded.reader, loaded.loose, embedded.level.scale, np.empty(0, CONSTRAINT), settings)
    partition = LoadedPartition(context, np.union1d(numbers, candidates["b"]))
    return LoosePartition(partition, partition.to_local(distinct_pairs(candidates)))


def _seen_from(joins: np.ndarray, fragment_id: int) -> np.ndarray:
    """The joins of this fragment, with it as `a`."""
    joins = joins[(joins["a"] == fragment_id) | (joins["b"] == fragment_id)]
    return np.where(joins["a"] == fragment_id, joins, flipped(joins))


def partners_of(loaded: LoadedArchive, number: int) -> np.ndarray:
    """Of `JOIN`, with this fragment as `a`: every partner that fits it anywhere, the likeliest first."""
    only = np.array([number])
    loose = loose_partition(loaded, only, queries=only)
    if loose is None:
        return np.empty(0, JOIN)
    assembler = loose.partition.new_assembler()
    assembler.add_candidates(loose.candidates)
    joins = loose.partition.to_joins(assembler.joins(least=0))
    joins = with_lowered_candidates(joins, loaded.loose.placed, stored_corrections(last_metadata(loaded.archive)))
    return _seen_from(joins, loaded.inventory.ids[number])


def snapped(loaded: LoadedArchive, a: int, b: int, pose: Pose) -> Pose | None:
    """The fit nearest to a pose of `b`'s mask on `a`'s, if there is one."""
    from archive_restore.assembly.found_joins import found_joins

    loose = loose_partition(loaded, np.array([a, b]), NO_QUERIES)
    if loose is None or len(loose.partition.members) < 2:
        return None
    partition = loose.partition
    (asked,) = partition.to_local(np.array([(a, b, True, *pose)], CONSTRAINT))
    hypotheses = partition.new_assembler().snap(
        int(asked["a"]), int(asked["b"]), complex(asked["rotation"]), complex(asked["translation"])
    )
    on_a_seam = hypotheses[hypotheses["score"] > 0]
    fits = _seen_from(partition.to_joins(found_joins(on_a_seam, 1)), loaded.inventory.ids[a])
    if not len(fits):
        return None
    return complex(fits["rotation"][0]), complex(fits["translation"][0])


@lru_cache(maxsize=1)
def warm_up(loaded: LoadedArchive) -> None:
    """Loads the code and the models that a verdict will need, by solving two fragments of each level to no purpose."""
    from archive_restore.materials.scorers import load_pair_network

    if not loaded.is_embedded:
        return
    for embedded in loaded.levels:
        pair = np.flatnonzero(embedded.described)[:2]
        loose = loose_partition(loaded, pair, NO_QUERIES) if len(pair) == 2 else None
        if loose is None:
            continue
        candidate = np.zeros(1, CANDIDATE)
        candidate["a"], candidate["b"] = pair
        loose.partition.solve(candidate)
        scale = loose.partition.context.scale
        load_pair_network(scale.weights)
        scale.material.matcher.preload()
