"""The live fragments of an archive: those in a scan that is in use, with each piece counted once.

Here each side of a two-sided piece is a fragment of its own; the export gives the two one id.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.archive.scan_records import Scan
from archive_restore.archive.segments import Segment
from archive_restore.archive.tables import PERSPECTIVE, Standing
from archive_restore.materials.planning import Claim, Shapes
from archive_restore.materials.registry import ALL_MATERIALS
from archive_restore.results.cut_corrections import Corrected, apply_corrections
from archive_restore.results.fragment_reader import FragmentReader, find_ids
from archive_restore.results.key_index import KeyIndex, key_number
from archive_restore.results.perspectives import PERSPECTIVES, Straightenings, straightenings_of
from archive_restore.results.recurring_things import are_recurring
from archive_restore.results.repeats import Mapped, choose_stand_ins, read_links, rescaled_dpi
from archive_restore.results.scan_batches import ScanBatches, read_register
from archive_restore.results.scan_shelf import ScanGroups, ScanShelf
from archive_restore.results.scan_sides import scan_pairs

LOST = "lost"  # the prefix of the keys that mark scans whose damaged bytes kept them from being described
MM_PER_INCH = 25.4


class Sighting(NamedTuple):
    scan: Scan
    place: int  # in `batches.fragments`


class _ScansInOrderOfName(ScanGroups):
    def __getitem__(self, key: int | str) -> list[Scan]:
        return sorted(super().__getitem__(key), key=lambda scan: scan.file)


def _basis(archive: Archive) -> dict[str, Segment | None]:
    kinds = ("scans/", "repeats/", f"{LOST}/", PERSPECTIVES)
    return {key: entry.segment for key, entry in archive.entries.items() if key.startswith(kinds)}


def _own_dpi(contents: np.ndarray) -> np.ndarray:
    """By the tag, or by the ruler."""
    dpi = contents["dpi"].copy()
    has_ruler = contents["ruler_mm"] > 0
    rulers = contents[has_ruler]
    lengths_px = np.abs(rulers["ruler_end"] - rulers["ruler_start"]).astype(float)
    dpi[has_ruler] = np.round(lengths_px * MM_PER_INCH / rulers["ruler_mm"], 1)
    return dpi


class Inventory:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self._basis = _basis(archive)
        self.register = read_register(archive)
        self.batches = ScanBatches(archive)
        self.links = read_links(archive)
        self.lost = [int(key.removeprefix(f"{LOST}/"), 16) for key in archive.under(LOST)]  # contents

    def current(self) -> Inventory:
        """This one, unless scans have been added, changed or put straight since it was taken."""
        return self if _basis(self.archive) == self._basis else Inventory(self.archive)

    @cached_property
    def _is_usable(self) -> np.ndarray:
        """Over the register's records."""
        return self.register.is_in_use & np.isin(self.register.contents, self.batches.contents["content"])

    @property
    def usable(self) -> ScanShelf:
        return self.register.chosen(self._is_usable)

    @cached_property
    def perspectives(self) -> np.ndarray:
        """Of `PERSPECTIVE`: those that the last result was made with."""
        segment = self._basis.get(PERSPECTIVES)
        return self.archive.segments.read([segment], "perspectives")[0] if segment else np.empty(0, PERSPECTIVE)

    @cached_property
    def straightenings(self) -> Straightenings:
        return straightenings_of(self.perspectives, self.batches)

    def with_perspectives(self, perspectives: np.ndarray) -> Inventory:
        """For a run that has found better ones. They are stored with its result."""
        other = copy(self)
        other.perspectives = perspectives
        other.straightenings = straightenings_of(perspectives, self.batches)
        return other

    def ruler_of(self, content: int) -> np.ndarray:
        """The two ends of the ruler that gives a scan its resolution, or NaN. A stated resolution goes before it."""
        row = self.batches.contents[self.batches.held.rows_of(content)[-1]]
        ends = np.array([row["ruler_start"], row["ruler_end"]], complex)
        is_in_use = not np.isnan(ends[0]) and content in self.scans_of
        is_stated = is_in_use and any(scan.dpi for scan in self.scans_of[content])
        return np.where(is_stated, np.nan, ends)

    @cached_property
    def is_photographed(self) -> np.ndarray:
        """For each live fragment, whether it is on a plate with no resolution in its tags, unlike a scanner's.

        A file has one perspective, so one of several pages is no photograph. Nor is one whose pixels are not square.
        """
        contents = self.batches.contents
        fragments = self.batches.fragments
        untagged_plates = contents["content"][contents["has_preview"] & (contents["dpi"] == 0)]
        is_stretched = np.abs(fragments["stretch"] - (1 + 1j)) > 0
        photographs = np.setdiff1d(untagged_plates, fragments["content"][(fragments["page"] > 1) | is_stretched])
        return np.isin(fragments["content"][self.live], photographs)

    @cached_property
    def scans_of(self) -> ScanGroups:
        """The usable scans that have each content, in order of name."""
        return _ScansInOrderOfName(self.usable, self.register.contents[self._is_usable])

    @cached_property
    def stand_ins(self) -> dict[int, Mapped]:
        """By the id of each fragment that is matched as another, because both show one piece."""
        return choose_stand_ins(self.links, self.batches, self.register, self.corrected.out)

    def stand_in(self, fragment: int) -> Mapped:
        """Itself, if no other stands in for it."""
        return self.stand_ins.get(fragment) or Mapped(fragment)

    @cached_property
    def matched_as(self) -> np.ndarray:
        """For each stored fragment, the id of its stand-in."""
        if not self.stand_ins:
            return self.batches.fragments["id"]
        ids = self.batches.fragments["id"].copy()
        repeats = np.flatnonzero(np.isin(ids, np.array(list(self.stand_ins), np.uint64)))
        ids[repeats] = [self.stand_ins[fragment].id for fragment in ids[repeats].tolist()]
        return ids

    def _cut_from(self, contents: np.ndarray) -> np.ndarray:
        return np.isin(self.batches.fragments["content"], contents)

    @property
    def in_lost_scans(self) -> np.ndarray:
        """Which stored fragments are."""
        return self._cut_from(np.array(self.lost, np.uint64))

    @cached_property
    def corrected(self) -> Corrected:
        return apply_corrections(self.batches, self.register.chosen(self.register.is_corrected))

    @cached_property
    def _is_cut(self) -> np.ndarray:
        """Which stored fragments are in a usable scan, as its user has corrected that."""
        is_cut = self._cut_from(self.register.contents[self._is_usable])
        is_cut[list(self.corrected.out)] = False
        return is_cut

    @cached_property
    def recurring(self) -> np.ndarray:
        """The places of the stored fragments that lie on so many plates that they are equipment."""
        fragments = self.batches.fragments
        places = np.flatnonzero(self._is_cut & (fragments["standing"] != Standing.GIVEN))
        is_kept = np.isin(places, list(self.corrected.kept))
        return places[are_recurring(fragments[places], self.matched_as[places], is_kept)] if len(places) else places

    @cached_property
    def shown(self) -> np.ndarray:
        """Which stored fragments are pieces in a usable scan, and are not matched by the pixels of a lost one."""
        ids, first = np.unique(self.batches.fragments["id"], return_index=True)
        is_unreadable = np.isin(self.matched_as, ids[self.in_lost_scans[first]])
        shown = self._is_cut & ~is_unreadable
        shown[self.recurring] = False
        return shown

    def pieces_on(self, content: int) -> np.ndarray:
        """The places of the fragments of a scan, in use or not, as its user has corrected them."""
        places = self.batches.fragments_of(content)
        return places[[place not in self.corrected.out for place in places.tolist()]] if self.corrected.out else places

    def recut_ids(self, content: int) -> list[int]:
        """The ids of those pieces if the scan has been corrected; otherwise nothing."""
        places = self.batches.fragments_of(content).tolist()
        if not any(place in self.corrected.out or place in self.corrected.kept for place in places):
            return []
        return sorted(self.batches.fragments["id"][self.pieces_on(content)].tolist())

    @cached_property
    def live(self) -> np.ndarray:
        """For each live fragment, in order of id, its first place among the stored ones."""
        ids, first = np.unique(self.batches.fragments["id"], return_index=True)
        return first[np.isin(ids, self.matched_as[self.shown])]

    @cached_property
    def ids(self) -> np.ndarray:
        return self.batches.fragments["id"][self.live]

    @cached_property
    def dpi(self) -> np.ndarray:
        """For each stored fragment: its scan's resolution as stated, or as tagged, or by its ruler; or else 0."""
        fragments = self.batches.fragments
        dpi = self._dpi_of_scans(fragments["content"])
        numbers, live = find_ids(self.ids, fragments["id"])
        dpi = np.where(dpi > 0, dpi, np.nan_to_num(fragments["dpi"]))  # the pages of a file may differ
        telling = self.shown & live & (dpi > 0)  # the same pixels may have come again with another tag
        by_number = np.zeros(len(self.ids))
        by_number[numbers[telling]] = dpi[telling]
        self._measure_by_repeats(by_number, dpi)
        dpi[live] = by_number[numbers[live]]
        return dpi

    def _dpi_of_scans(self, contents: np.ndarray) -> np.ndarray:
        """The latest statement counts, and a tag or a ruler only if there is none."""
        held, places = np.unique(self.batches.contents["content"], return_index=True)
        dpi = _own_dpi(self.batches.contents)[places]
        is_stated = self.register.is_present & self.register.is_stated
        stated = np.fromiter((scan.dpi for scan in self.register.chosen(is_stated)), float)
        numbers, is_held = find_ids(held, self.register.contents[is_stated])
        telling = is_held & (stated > 0)
        dpi[numbers[telling]] = stated[telling]
        return dpi[find_ids(held, contents)[0]]

    def _measure_by_repeats(self, live_dpi: np.ndarray, stored_dpi: np.ndarray) -> None:
        """A live fragment of unknown resolution is measured against another scan of its piece, in place."""
        ids = self.batches.fragments["id"]
        numbers, live = find_ids(self.ids, self.matched_as)
        for place in np.flatnonzero(self.shown & live & (self.matched_as != ids) & (stored_dpi > 0)).tolist():
            if not live_dpi[numbers[place]]:
                scale = abs(self.stand_in(int(ids[place])).rotation)
                live_dpi[numbers[place]] = rescaled_dpi(stored_dpi[place], scale)

    @cached_property
    def materials(self) -> np.ndarray:
        """For each stored fragment, the code of the material with the strongest claim on it."""
        fragments = self.batches.fragments
        shapes = Shapes(fragments["length_px"], fragments["area_px"], fragments["slab"])
        codes = np.zeros(len(fragments), np.uint8)
        strongest = np.full(len(fragments), Claim.FALLBACK)
        is_stated = self._is_usable & self.register.is_stated
        names = np.fromiter((key_number(scan.material) for scan in self.register.chosen(is_stated)), np.uint64)
        for material in ALL_MATERIALS:
            claims = material.rules.claim(shapes)
            contents = self.register.contents[is_stated][names == np.uint64(key_number(material.name))]
            if len(contents):
                stated = np.isin(self.matched_as, self.matched_as[self._cut_from(contents)])
                claims = np.where(stated, np.maximum(claims, Claim.STATED), claims)
            codes[claims >= strongest] = material.code
            strongest = np.maximum(strongest, claims)
        return codes

    @cached_property
    def _places_matched_as(self) -> KeyIndex:
        return KeyIndex(self.matched_as)

    def sightings(self, number: int) -> list[Sighting]:
        """The scans that show a live fragment: its own and their copies first, then those of its repeats."""
        fragments = self.batches.fragments
        own_id = int(self.ids[number])
        found = {}
        for place in self._places_matched_as.rows_of(own_id).tolist():
            fragment, content, origin, *_ = fragments.item(place)
            for scan in self.scans_of[content] if self.shown[place] else ():
                found[fragment != own_id, scan.file, origin.real, origin.imag] = Sighting(scan, place)
        return [found[key] for key in sorted(found)]

    def repeated_scans(self) -> set[int]:
        """The contents of the usable scans that show a piece which another usable scan shows in other pixels."""
        fragments = self.batches.fragments
        repeated = self.matched_as[self.shown & (self.matched_as != fragments["id"])]
        return set(fragments["content"][self.shown & np.isin(self.matched_as, repeated)].tolist())

    def _named_faces(self) -> Iterator[Scan]:
        """The usable scans under every name that they have had, and again as each scan that stands in for them."""
        fragments = self.batches.fragments
        repeats = np.flatnonzero(self.shown & (self.matched_as != fragments["id"]))
        own = self.live[find_ids(self.ids, self.matched_as[repeats])[0]]
        standing_in = defaultdict(set)
        for content, other in zip(
            fragments["content"][repeats].tolist(), fragments["content"][own].tolist(), strict=True
        ):
            standing_in[content].add(other)
        usable = KeyIndex(self.register.contents[self._is_usable])
        for scan in self.register.records:
            if scan.content in usable:
                yield scan
                yield from (replace(scan, content=other) for other in sorted(standing_in.get(scan.content, ())))

    @cached_property
    def side_pairs(self) -> np.ndarray:
        """The contents to try as the two sides of the same pieces, a pair in each row."""
        return scan_pairs(self._named_faces())

    def reader(self, keys: Sequence[str] | None = None) -> FragmentReader:
        """Over the scans' own segments, or over `keys`, which name a segment made from each."""
        batches = self.batches
        segments = batches.segments if keys is None else [self.archive.segment(key) for key in keys]
        return FragmentReader(
            self.archive.segments,
            segments,
            self.ids,
            batches.fragment_batches[self.live],
            batches.fragment_rows[self.live],
            self.straightenings if keys is None else {},
        )
