"""Index: keep the saved, sharded index of stretches of edge up to date with the archive."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import stretch_dtype
from archive_restore.results.inventory import FragmentReader, Inventory
from archive_restore.results.run_plan import PyramidLevel
from archive_restore.results.stored_result import LAYOUT
from archive_restore.runtime.workers import Workers
from archive_restore.settings import SearchSettings

HEADROOM = 2  # the index is retrained once the archive has grown by this factor; its shards leave room for that
LEAST_BATCHES_PER_PART = 8
PARTS_PER_BUILD = 16
MAX_PARTS = 64  # a shard is a row of every part, so many small ingests call for a rebuild too


@dataclass(frozen=True)
class Index:
    keys: list[str]  # the router's, then the parts'
    router: Segment
    parts: list[Segment]
    shards: int


def _train(
    reader: FragmentReader, numbers: np.ndarray, stretches: int, settings: SearchSettings
) -> tuple[Segment, int]:
    """Ids are hashes of content, so the first of them are a fair sample."""
    from archive_restore.retrieval.inverted_index import SAMPLES_PER_LIST, list_count, train_router
    from archive_restore.retrieval.stretches import pick_stretches

    numbers = numbers[: math.ceil(len(numbers) * SAMPLES_PER_LIST * list_count(stretches) / stretches)]
    sample = pick_stretches(reader.read("nodes", numbers), numbers, settings.index_every).codes
    router = train_router(sample, stretches, settings.shard_megabytes * 2**20 / HEADROOM)
    return reader.store.write(router._asdict()), int(router.shards.max()) + 1


def _build_part(reader: FragmentReader, router: Segment, every: int) -> Segment:
    from archive_restore.retrieval.inverted_index import nearest_lists
    from archive_restore.retrieval.stretches import pick_stretches

    store = reader.store
    (centroids,), (shards,) = store.read([router], "centroids"), store.read([router], "shards")
    groups = np.array_split(np.arange(len(reader.ids)), len(reader.ids) // 1024 + 1)
    picked = [pick_stretches(reader.read("nodes", group), reader.ids[group], every) for group in groups if len(group)]
    records = np.empty(sum(len(part.codes) for part in picked), stretch_dtype(centroids.shape[1]))
    for field, parts in zip(("code", "fragment", "sector"), zip(*picked, strict=True), strict=False):
        records[field] = np.concatenate(parts)
    records["list"] = nearest_lists(centroids, records["code"], 1)[:, 0]
    records = records[np.argsort(records["list"], kind="stable")]
    bounds = np.searchsorted(shards[records["list"]], np.arange(1, shards.max() + 1))
    return store.write({"stretches": np.split(records, bounds)})


def _router(
    inventory: Inventory,
    workers: Workers,
    level: PyramidLevel,
    reader: FragmentReader,
    lengths: np.ndarray,
    settings: SearchSettings,
) -> str:
    """The key of the router to use: the saved one, unless the archive has outgrown it."""
    archive, basis = inventory.archive, digest(level.name, settings.index_every, settings.shard_megabytes)
    stretches = int(np.ceil(lengths / settings.index_every).sum())
    last_run = archive.entries[LAYOUT].order if LAYOUT in archive.entries else 0
    for key, entry in reversed(archive.under("router").items()):
        parts = sum(part.order < last_run for part in archive.under(f"index/{key}").values())
        if (
            entry.metadata["basis"] == basis
            and stretches <= HEADROOM * entry.metadata["stretches"]
            and parts <= MAX_PARTS
        ):
            return key
    with workers.progress.bar("Training the index", 1):
        segment, shards = workers.call(_train, reader, np.flatnonzero(lengths), stretches, settings)
    key = f"router/{digest(basis, level.keys, reader.ids)}"
    archive.commit({key: Entry(segment, {"basis": basis, "stretches": stretches, "shards": shards})})
    return key


def update_index(
    inventory: Inventory,
    workers: Workers,
    level: PyramidLevel,
    reader: FragmentReader,
    lengths: np.ndarray,
    settings: SearchSettings,
) -> Index:
    """`lengths` holds each live fragment's count of nodes."""
    archive, router, current = (
        inventory.archive,
        _router(inventory, workers, level, reader, lengths, settings),
        set(level.keys),
    )
    parts, covered = [], set[str]()
    for key, entry in archive.under(f"index/{router}").items():
        if current.issuperset(entry.metadata["covers"]) and covered.isdisjoint(entry.metadata["covers"]):
            parts.append(key)
            covered.update(entry.metadata["covers"])
    step = max(LEAST_BATCHES_PER_PART, math.ceil(len(level.keys) / PARTS_PER_BUILD))
    groups = [range(first, min(first + step, len(level.keys))) for first in range(0, len(level.keys), step)]
    missing = [new for group in groups if (new := [batch for batch in group if level.keys[batch] not in covered])]
    first_stored = np.sort(np.unique(inventory.stored["id"], return_index=True)[1])

    def start(batches: list[int]) -> object:
        chosen = first_stored[np.isin(inventory.stored_batches[first_stored], batches)]
        part = replace(
            reader,
            ids=inventory.stored["id"][chosen],
            batches=inventory.stored_batches[chosen],
            rows=inventory.stored_rows[chosen],
        )
        return workers.executor.submit(_build_part, part, archive.segment(router), settings.index_every)

    for batches, segment in workers.results("index", missing, start):
        covers = [level.keys[batch] for batch in batches]
        parts.append(f"index/{router}/{digest(covers)}")
        archive.commit({parts[-1]: Entry(segment, {"covers": covers})})
    shards = archive.entries[router].metadata["shards"]
    return Index(
        [router, *sorted(parts)], archive.segment(router), [archive.segment(key) for key in sorted(parts)], shards
    )
