"""Index: keep the saved, sharded index of stretches of outline up to date with the archive.

An index is a coarse quantizer and some parts. Each part covers a few batches of scans, and has a row for each shard.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive, digest
from archive_restore.archive.manifests import Entry
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import stretch_dtype
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.inventory import Inventory
from archive_restore.results.stored_result import LAYOUT
from archive_restore.runtime.executor import Future
from archive_restore.runtime.workers import Workers
from archive_restore.settings import SearchSettings
from archive_restore.stages.embed import EmbeddedLevel

if TYPE_CHECKING:
    from archive_restore.retrieval.inverted_index import CoarseQuantizer

QUANTIZERS = "router"  # the prefix of their keys
HEADROOM = 2  # the index is retrained once the archive has grown by this factor; its shards leave room for that
PARTS_PER_BUILD = 16  # few, since a shard is a row of every part; but within the next two bounds
LEAST_BATCHES_PER_PART = 8
MOST_BATCHES_PER_PART = 128  # some 30,000 fragments. This bounds a task's memory
SCATTERING = 4  # the index is rebuilt once many small ingests have left so many times the parts of a fresh build
BYTES_PER_STRETCH = 250  # of a task that builds a part, which holds three copies of each
FRAGMENTS_PER_READ = 1024  # a task holds the nodes of about so many at once


@dataclass(frozen=True)
class Index:
    keys: list[str]  # the quantizer's, then the parts'
    quantizer: Segment
    parts: list[Segment]
    shards: int


class IndexedLevel(NamedTuple):
    embedded: EmbeddedLevel
    search_index: Index


def read_quantizer(store: Segments, segment: Segment) -> CoarseQuantizer:
    from archive_restore.retrieval.inverted_index import CoarseQuantizer

    (centroids,) = store.read([segment], "centroids")
    (shards,) = store.read([segment], "shards")
    return CoarseQuantizer(centroids, shards)


def in_reads(numbers: np.ndarray) -> list[np.ndarray]:
    """These fragments, in groups that are small enough to read at once."""
    return [group for group in np.array_split(numbers, len(numbers) // FRAGMENTS_PER_READ + 1) if len(group)]


def _train(
    reader: FragmentReader, numbers: np.ndarray, stretches: int, settings: SearchSettings
) -> tuple[Segment, int]:
    """A task. Returns the quantizer and its count of shards."""
    from archive_restore.retrieval.inverted_index import SAMPLES_PER_LIST, list_count, train_quantizer
    from archive_restore.retrieval.stretches import concatenated, pick_stretches

    sample_size = math.ceil(len(numbers) * SAMPLES_PER_LIST * list_count(stretches) / stretches)
    sampled = numbers[:sample_size]  # ids are hashes of content, so the first are a fair sample
    sample = concatenated(
        [pick_stretches(reader.read("nodes", group), group, settings.index_every) for group in in_reads(sampled)]
    )
    quantizer = train_quantizer(sample.codes, stretches, shard_bytes=settings.shard_megabytes * 2**20 / HEADROOM)
    return reader.store.write(quantizer._asdict()), int(quantizer.shards.max()) + 1


def _build_part(reader: FragmentReader, quantizer_segment: Segment, every: int) -> Segment:
    """A task. Stores the stretches of all the reader's fragments, by list."""
    from archive_restore.retrieval.inverted_index import nearest_lists
    from archive_restore.retrieval.stretches import pick_stretches

    quantizer = read_quantizer(reader.store, quantizer_segment)
    groups = in_reads(np.arange(len(reader.ids)))
    picked = [pick_stretches(reader.read("nodes", group), reader.ids[group], every) for group in groups]
    records = np.empty(sum(len(part.codes) for part in picked), stretch_dtype(quantizer.centroids.shape[1]))
    if picked:
        records["code"] = np.concatenate([part.codes for part in picked])
        records["fragment"] = np.concatenate([part.fragments for part in picked])
        records["sector"] = np.concatenate([part.sectors for part in picked])
    records["list"] = nearest_lists(quantizer.centroids, records["code"], 1)[:, 0]
    records = records[np.argsort(records["list"], kind="stable")]
    shard_starts = np.searchsorted(quantizer.shards[records["list"]], np.arange(1, quantizer.shards.max() + 1))
    return reader.store.write({"stretches": np.split(records, shard_starts)})


def _batches_per_part(batch_count: int) -> int:
    return min(max(math.ceil(batch_count / PARTS_PER_BUILD), LEAST_BATCHES_PER_PART), MOST_BATCHES_PER_PART)


def _most_parts(batch_count: int) -> int:
    return SCATTERING * max(PARTS_PER_BUILD, math.ceil(batch_count / MOST_BATCHES_PER_PART))


def _stretch_count(embedded: EmbeddedLevel, settings: SearchSettings) -> int:
    return int(np.ceil(embedded.node_counts / settings.index_every).sum())


def _saved_quantizer(archive: Archive, basis: str, stretches: int, most_parts: int) -> str | None:
    """The key of the newest one that was trained on this `basis`, and that the archive has not outgrown."""
    last_run = archive.entries[LAYOUT].order if LAYOUT in archive.entries else 0
    for key, entry in reversed(archive.under(QUANTIZERS).items()):
        has_room = stretches <= HEADROOM * entry.metadata["stretches"]
        parts_of_earlier_runs = sum(part.order < last_run for part in archive.under(f"index/{key}").values())
        if entry.metadata["basis"] == basis and has_room and parts_of_earlier_runs <= most_parts:
            return key
    return None


def _quantizer_key(archive: Archive, workers: Workers, embedded: EmbeddedLevel, settings: SearchSettings) -> str:
    """Trains one if none that is saved will do."""
    basis = digest(embedded.level.descriptor_digest, settings.index_every, settings.shard_megabytes)
    stretches = _stretch_count(embedded, settings)
    if saved := _saved_quantizer(archive, basis, stretches, _most_parts(len(embedded.level.keys))):
        return saved
    with workers.progress.bar("Training the index", 1):
        segment, shards = workers.call(_train, embedded.reader, np.flatnonzero(embedded.described), stretches, settings)
    key = f"{QUANTIZERS}/{digest(basis, embedded.level.keys, embedded.reader.ids)}"
    archive.commit({key: Entry(segment, {"basis": basis, "stretches": stretches, "shards": shards})})
    return key


def _saved_parts(archive: Archive, quantizer_key: str, batch_keys: list[str]) -> tuple[list[str], set[str]]:
    """The keys of parts that cover only these batches, and none twice; and the batches that they cover."""
    current = set(batch_keys)
    part_keys = []
    covered: set[str] = set()
    for key, entry in archive.under(f"index/{quantizer_key}").items():
        covers = entry.metadata["covers"]
        if current.issuperset(covers) and covered.isdisjoint(covers):
            part_keys.append(key)
            covered.update(covers)
    return part_keys, covered


def _missing_parts(batch_keys: list[str], covered: set[str]) -> list[list[int]]:
    """The batches of each part to build."""
    batches_per_part = _batches_per_part(len(batch_keys))
    parts: dict[int, list[int]] = {}
    for batch, key in enumerate(batch_keys):
        if key not in covered:
            parts.setdefault(batch // batches_per_part, []).append(batch)
    return list(parts.values())


def update_index(inventory: Inventory, workers: Workers, embedded: EmbeddedLevel, settings: SearchSettings) -> Index:
    archive = inventory.archive
    batch_keys = embedded.level.keys
    quantizer_key = _quantizer_key(archive, workers, embedded, settings)
    quantizer = archive.segment(quantizer_key)
    part_keys, covered = _saved_parts(archive, quantizer_key, batch_keys)
    stretches = _stretch_count(embedded, settings)
    # A part holds each fragment first stored in its batches, live or not, so that it outlasts a withdrawal.
    first_stored = np.sort(np.unique(inventory.batches.fragments["id"], return_index=True)[1])

    def start(batches: list[int]) -> Future:
        chosen = first_stored[np.isin(inventory.batches.fragment_batches[first_stored], batches)]
        reader = replace(
            embedded.reader,
            ids=inventory.batches.fragments["id"][chosen],
            batches=inventory.batches.fragment_batches[chosen],
            rows=inventory.batches.fragment_rows[chosen],
        )
        memory_bytes = BYTES_PER_STRETCH * stretches * len(batches) // len(batch_keys)
        return workers.executor.submit(_build_part, reader, quantizer, settings.index_every, memory_bytes=memory_bytes)

    for batches, segment in workers.results("index", _missing_parts(batch_keys, covered), start):
        covers = [batch_keys[batch] for batch in batches]
        key = f"index/{quantizer_key}/{digest(covers)}"
        archive.commit({key: Entry(segment, {"covers": covers})})
        part_keys.append(key)

    part_keys.sort()
    return Index(
        keys=[quantizer_key, *part_keys],
        quantizer=quantizer,
        parts=[archive.segment(key) for key in part_keys],
        shards=archive.entries[quantizer_key].metadata["shards"],
    )
