"""An archive of random descriptors with no scans behind them, and the bytes that a search of it reads."""

from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.clustering.styles import as_codes
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.meters import Series, drain
from archive_restore.models.descriptors import codes_of, no_nodes
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.run_state import ActiveSet
from archive_restore.runtime import local_executor
from archive_restore.stages.embed import EmbeddedLevel
from archive_restore.stages.index import update_index
from archive_restore.stages.retrieve import retrieve

NODES = 4  # of each outline
WIDTH = 64


class Searched(NamedTuple):
    candidates: np.ndarray
    bytes_read: int


class RandomOutlines:
    def __init__(self, folder, workers, count, settings, fragments_per_batch):
        self.archive = Archive(folder, create=True)
        self.workers = workers
        self.settings = settings
        numbers = np.arange(count)
        batches, rows = np.divmod(numbers, fragments_per_batch)
        segments = [self._write_batch(number, size) for number, size in enumerate(np.bincount(batches))]
        self.reader = FragmentReader(self.archive.segments, segments, numbers.astype(np.uint64), batches, rows)

        level = SimpleNamespace(descriptor_digest="", keys=[segment.checksum for segment in segments])
        embedded = EmbeddedLevel(level, self.reader, np.full(count, NODES), np.ones(count, bool))
        stored = SimpleNamespace(fragments={"id": self.reader.ids}, fragment_batches=batches, fragment_rows=rows)
        self.index = update_index(SimpleNamespace(archive=self.archive, batches=stored), workers, embedded, settings)

    def _write_batch(self, seed, size):
        nodes = np.zeros((size * NODES, no_nodes(WIDTH).shape[1]), np.int8)
        codes_of(nodes)[:] = as_codes(np.random.default_rng(seed).standard_normal((len(nodes), WIDTH)))
        return self.archive.segments.write({"nodes": np.split(nodes, size)})

    def search(self):
        """As in a first round, in which every fragment searches."""
        count = len(self.reader.ids)
        everyone = np.ones(count, bool)
        active_set = ActiveSet(np.arange(count), np.full(count, ALL_FREE, np.uint64), everyone, everyone)
        drain()
        with patch.object(local_executor, "drain"):  # or the executor would discard the counts
            keys = retrieve(self.archive, self.workers, self.reader, self.index, active_set, self.settings, 1)
        (bytes_read,) = drain()[Series("store_bytes", "read")]
        found = self.archive.segments.read([self.archive.segment(key) for key in keys], "candidates")
        self.archive.commit({}, drop=keys)
        return Searched(np.concatenate(found), bytes_read)
