"""What an archive holds: its scans, and where each fragment lies. Ids and counts only.

Here each side of a two-sided piece is a fragment of its own; the export gives the two one id.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import CONTENT, FRAGMENT, Scan, unpack_scans, widened
from archive_restore.geometry.scale import are_strips
from archive_restore.settings import MATERIALS


@dataclass(frozen=True)
class FragmentReader:
    """Finds a fragment's row of a column by its number: its place among the live ids."""

    store: Segments
    segments: Sequence[Segment]
    ids: np.ndarray  # sorted
    batches: np.ndarray  # each fragment's segment
    rows: np.ndarray

    def locate(self, numbers: np.ndarray) -> list[tuple[Segment, int]]:
        places = zip(self.batches[numbers].tolist(), self.rows[numbers].tolist(), strict=True)
        return [(self.segments[batch], row) for batch, row in places]

    def read(self, column: str, numbers: np.ndarray) -> list[np.ndarray]:
        return self.store.read_rows(self.locate(numbers), column)

    def part(self, numbers: np.ndarray) -> FragmentReader:
        """For these fragments alone, numbered afresh."""
        return replace(self, ids=self.ids[numbers], batches=self.batches[numbers], rows=self.rows[numbers])

    def column(self, name: str) -> np.ndarray:
        """A small column that has one value a row, for every live fragment."""
        parts = self.store.read(self.segments, name) or [np.empty(0, int)]
        return np.concatenate(parts)[np.cumsum([0, *map(len, parts)])[self.batches] + self.rows]


def find_ids(ids: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The place of each wanted id among the sorted `ids`, and whether it is there at all."""
    ids, wanted = np.ascontiguousarray(ids), np.ascontiguousarray(wanted)  # a field of a table is slow to search
    places = np.minimum(np.searchsorted(ids, wanted), len(ids) - 1)
    return places, ids[places] == wanted if len(ids) else np.zeros(len(wanted), bool)


def _stacked(tables: list[np.ndarray], dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tables as one, and each record's table and row."""
    counts = np.array([len(table) for table in tables], int)
    batches = np.repeat(np.arange(len(tables)), counts)
    return (
        np.concatenate([np.empty(0, dtype), *tables]),
        batches,
        np.arange(len(batches)) - (np.cumsum(counts) - counts)[batches],
    )


def fragment_tables(store: Segments, segments: Sequence[Segment]) -> list[np.ndarray]:
    """Format 1 stored no lengths, so they are measured from its hulls."""
    tables = store.read(segments, "fragments")
    for batch, segment in enumerate(segments):
        if tables[batch].dtype != FRAGMENT:
            from archive_restore.geometry.curves import diameter

            tables[batch] = widened(tables[batch], FRAGMENT)
            hulls = store.read_rows([(segment, row) for row in range(len(tables[batch]))], "hulls")
            tables[batch]["length_px"] = [diameter(hull) for hull in hulls]
    return tables


class Inventory:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.keys = archive, list(archive.under("scans"))
        self.segments = [archive.segment(key) for key in self.keys]
        self.scans: dict[str, Scan] = {}
        self.batch_of: dict[str, int] = {}
        self._stated_dpi: dict[int, float] = {}
        for batch, column in enumerate(archive.segments.read(self.segments, "scans")):
            for scan in unpack_scans(column):
                last = self.scans.get(scan.url)
                if scan.dpi or (last and last.dpi and last.content == scan.content):
                    self._stated_dpi[scan.content] = scan.dpi
                self.scans[scan.url], self.batch_of[scan.url] = scan, batch
        # Both tables hold what has been replaced or withdrawn, too.
        self.contents, self.content_batches, self.content_rows = _stacked(
            archive.segments.read(self.segments, "contents"), CONTENT
        )
        self.stored, self.stored_batches, self.stored_rows = _stacked(
            fragment_tables(archive.segments, self.segments), FRAGMENT
        )

    def current(self) -> Inventory:
        """This one, unless scans have been added or withdrawn since it was taken."""
        keys = list(self.archive.under("scans"))
        same = keys == self.keys and [self.archive.segment(key) for key in keys] == self.segments
        return self if same else Inventory(self.archive)

    @cached_property
    def usable(self) -> list[Scan]:
        return [scan for scan in self.scans.values() if not scan.reason and not scan.withdrawn]

    @cached_property
    def shown(self) -> np.ndarray:
        """Which of `stored` are in a usable scan."""
        return np.isin(self.stored["content"], np.array([scan.content for scan in self.usable], np.uint64))

    @cached_property
    def live(self) -> np.ndarray:
        """For each live fragment, in order of id, its first place in `stored`."""
        ids, first = np.unique(self.stored["id"], return_index=True)
        return first[np.isin(ids, self.stored["id"][self.shown])]

    @cached_property
    def ids(self) -> np.ndarray:
        return self.stored["id"][self.live]

    @cached_property
    def dpi(self) -> np.ndarray:
        """For each of `stored`: its scan's resolution as stated, or else as tagged; 0 if it is not known."""
        known = dict(self.contents[["content", "dpi"]].tolist()) | {
            c: dpi for c, dpi in self._stated_dpi.items() if dpi
        }
        dpi = np.array([known[content] for content in self.stored["content"].tolist()], float)
        places, live = find_ids(self.ids, self.stored["id"])
        chosen = np.zeros(len(self.ids))  # the same pixels may have come again with another tag
        chosen[places[self.shown & (dpi > 0)]] = dpi[self.shown & (dpi > 0)]
        dpi[live] = chosen[places[live]]
        return dpi

    @cached_property
    def materials(self) -> np.ndarray:
        """For each of `stored`, a place in `MATERIALS`: as stated for a scan that shows it, or else by its shape."""
        stored = self.stored
        kinds = np.where(are_strips(stored["length_px"], stored["area_px"]), MATERIALS.index("strips"), 0)
        for kind, material in enumerate(MATERIALS):
            if stated := [scan.content for scan in self.usable if scan.material == material]:
                kinds[np.isin(stored["id"], stored["id"][np.isin(stored["content"], np.array(stated, np.uint64))])] = (
                    kind
                )
        return np.where(stored["slab"], MATERIALS.index("fresco"), kinds)

    @cached_property
    def scans_of(self) -> dict[int, list[Scan]]:
        """The usable scans that have each content, one for each file name."""
        scans: dict[int, dict[str, Scan]] = defaultdict(dict)
        for scan in sorted(self.usable, key=lambda scan: scan.file):
            scans[scan.content][scan.file] = scan
        return {content: list(files.values()) for content, files in scans.items()}

    @cached_property
    def sightings(self) -> list[list[tuple[Scan, int]]]:
        """For each live fragment, the scans that show it (copies give several), with its row of `stored`."""
        found: list[dict[tuple[str, float, float], tuple[Scan, int]]] = [{} for _ in self.ids]
        numbers, live = find_ids(self.ids, self.stored["id"])
        rows = np.flatnonzero(live).tolist(), numbers[live].tolist(), self.stored[["content", "origin"]][live].tolist()
        for place, number, (content, origin) in zip(*rows, strict=True):
            for scan in self.scans_of.get(content, ()):
                found[number][scan.file, origin.real, origin.imag] = scan, place
        return [[seen[key] for key in sorted(seen)] for seen in found]

    def content_row(self, content: int) -> tuple[Segment, int]:
        place = np.argmax(self.contents["content"] == np.uint64(content))
        return self.segments[self.content_batches[place]], int(self.content_rows[place])

    def content(self, content: int, column: str) -> bytes:
        return self.archive.segments.read_rows([self.content_row(content)], column)[0].tobytes()

    def reader(self, keys: Sequence[str] | None = None) -> FragmentReader:
        """Over the scans' own segments, or over `keys`, which name a segment made from each."""
        segments = self.segments if keys is None else [self.archive.segment(key) for key in keys]
        return FragmentReader(
            self.archive.segments, segments, self.ids, self.stored_batches[self.live], self.stored_rows[self.live]
        )
