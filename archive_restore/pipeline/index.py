"""Index: keep the saved, sharded index of stretches of edge up to date with the archive."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import stretch_dtype
from archive_restore.pipeline.inventory import Inventory, Shelf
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


def _train(shelf: Shelf, numbers: np.ndarray, stretches: int, settings: SearchSettings) -> tuple[Segment, int]:
    """Ids are hashes of content, so the first of them are a fair sample."""
    from archive_restore.search.index import SAMPLES_PER_LIST, list_count, train_router
    from archive_restore.search.stretches import pick_stretches

    numbers = numbers[: math.ceil(len(numbers) * SAMPLES_PER_LIST * list_count(stretches) / stretches)]
    sample = pick_stretches(shelf.read("nodes", numbers), numbers, settings.index_every).codes
    router = train_router(sample, stretches, settings.shard_megabytes * 2**20 / HEADROOM)
    return shelf.store.write(router._asdict()), int(router.shards.max()) + 1


def _build_part(store: Segments, router: Segment, rows: list[tuple[Segment, int]], ids: np.ndarray, every: int) -> Segment:
    from archive_restore.search.index import nearest_lists
    from archive_restore.search.stretches import pick_stretches

    (centroids,), (shards,) = store.read([router], "centroids"), store.read([router], "shards")
    picked = [
        pick_stretches(store.read_rows(rows[first : first + 1024], "nodes"), ids[first : first + 1024], every)
        for first in range(0, len(rows), 1024)
    ]
    records = np.empty(sum(len(part.codes) for part in picked), stretch_dtype(centroids.shape[1]))
    for field, parts in zip(("code", "fragment", "sector"), zip(*picked, strict=True), strict=False):
        records[field] = np.concatenate(parts)
    records["list"] = nearest_lists(centroids, records["code"], 1)[:, 0]
    records = records[np.argsort(records["list"], kind="stable")]
    bounds = np.searchsorted(shards[records["list"]], np.arange(1, shards.max() + 1))
    return store.write({"stretches": np.split(records, bounds)})


def update_index(inventory: Inventory, workers: Workers, shelf: Shelf, lengths: np.ndarray, basis: str, settings: SearchSettings) -> Index:
    """`basis` names the scale and encoder; `lengths` holds each live fragment's count of nodes."""
    archive = inventory.archive
    basis = digest(basis, settings.index_every, settings.shard_megabytes)
    stretches = int(np.ceil(lengths / settings.index_every).sum())
    routers = [key for key, entry in archive.under("router").items() if entry.facts["basis"] == basis]
    router = routers[-1] if routers else ""
    if not router or stretches > HEADROOM * archive.entries[router].facts["stretches"] or len(archive.under(f"index/{router}")) > MAX_PARTS:
        with workers.progress.bar("Training the index", 1):
            segment, shards = workers.call(_train, shelf, np.flatnonzero(lengths), stretches, settings)
        router = f"router/{digest(basis, inventory.keys, shelf.ids)}"
        facts = {"basis": basis, "stretches": stretches, "shards": shards}
        archive.commit({router: Entry(segment, facts)})

    covered = {order for entry in archive.under(f"index/{router}").values() for order in entry.facts["batches"]}
    step = max(LEAST_BATCHES_PER_PART, math.ceil(len(inventory.keys) / PARTS_PER_BUILD))
    groups = [range(first, min(first + step, len(inventory.keys))) for first in range(0, len(inventory.keys), step)]
    missing = [new for group in groups if (new := [batch for batch in group if inventory.orders[batch] not in covered])]
    first_stored = np.sort(np.unique(inventory.stored["id"], return_index=True)[1])

    def start(batches: list[int]) -> object:
        chosen = first_stored[np.isin(inventory.stored_batches[first_stored], batches)]
        places = zip(inventory.stored_batches[chosen].tolist(), inventory.stored_rows[chosen].tolist(), strict=True)
        rows = [(shelf.segments[batch], row) for batch, row in places]
        ids = inventory.stored["id"][chosen]
        return workers.ray.submit(_build_part, shelf.store, archive.segment(router), rows, ids, settings.index_every)

    for batches, segment in workers.results("Indexing", missing, start):
        orders = inventory.orders[batches].tolist()
        key = f"index/{router}/{digest([inventory.keys[batch] for batch in batches])}"
        archive.commit({key: Entry(segment, {"batches": orders})})
    parts = sorted(archive.under(f"index/{router}"))
    shards = archive.entries[router].facts["shards"]
    return Index([router, *parts], archive.segment(router), [archive.segment(key) for key in parts], shards)
