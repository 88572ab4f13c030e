"""The last finished run, joined with the scans that it came from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.tables import Scan, unpack_json
from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.errors import ArchiveError
from archive_restore.matching.constraints import pair_keys
from archive_restore.results.inventory import Inventory, find_ids
from archive_restore.results.joins import among
from archive_restore.results.run_state import members_of
from archive_restore.results.stored_result import LAYOUT, last_joins, last_metadata, last_placements
from archive_restore.settings import MATERIALS, MaterialName, Recommender
from archive_restore.stages.pair_sides import stated_side
from archive_restore.verdicts.questions import rank_questions

if TYPE_CHECKING:
    from archive_restore.export.canvas import Canvas


def printable(text: str) -> str:
    """For XML and PDF, which cannot hold every character that a file's name can."""
    return re.sub(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]", "\ufffd", text)


def name(kind: str, number: int) -> str:
    """Ids begin with a letter for their kind, which also stops spreadsheets from reading them as numbers."""
    return f"{kind}{number:016x}"


@dataclass(frozen=True)
class Assembly:
    name: str
    cluster: str
    members: np.ndarray  # places in `Result.placed`
    material: MaterialName
    blank: bool  # a strip with nothing on it
    run: int
    formerly: list[str]  # the assemblies of the run before that it took fragments from
    other_side: str  # the assembly that shows its back, if any does


class Result:
    def __init__(self, inventory: Inventory, log: VerdictLog) -> None:
        if LAYOUT not in (archive := inventory.archive).entries:
            raise ArchiveError(f"{archive.folder.url} has no finished run yet: use `run` first")
        self.archive, self.inventory, self.metadata, self.verdicts = (
            archive,
            inventory,
            last_metadata(archive),
            log.standing(),
        )
        placed, self._table, self._layout = last_placements(archive), last_joins(archive), archive.segment(LAYOUT)
        numbers, live = find_ids(self.inventory.ids, placed["id"])
        self.placed, self.numbers = placed[live], numbers[live]  # a withdrawn scan is left out at once
        self.ids = self.placed["id"].copy()
        self.waiting = len(self.inventory.ids) + len(placed) - 2 * len(self.placed)
        places, paired = find_ids(self.ids, self.placed["reverse_side"])
        self.reverse_sides = np.where(paired, places, np.arange(len(places)))  # itself, if it has no other side

    @cached_property
    def assemblies(self) -> list[Assembly]:
        """The largest first, with those of one cluster together."""
        _, clusters, sizes = np.unique(self.placed["cluster"], return_inverse=True, return_counts=True)
        groups = members_of(self.placed["assembly"])
        return [
            self.assembly(m) for m in sorted(groups, key=lambda m: (-sizes[clusters[m[0]]], clusters[m[0]], -len(m)))
        ]

    @cached_property
    def _former(self) -> np.ndarray:
        """Each fragment's assembly in the run before, or else its own."""
        (before,), former = self.archive.segments.read([self._layout], "before"), self.placed["assembly"].copy()
        places, known = find_ids(before["id"], self.ids)
        former[known] = before["assembly"][places[known]]
        return former

    def assembly(self, members: np.ndarray) -> Assembly:
        own, cluster, kind, blank, run = self.placed[members[0]][
            ["assembly", "cluster", "material", "blank", "run"]
        ].tolist()
        formerly, backs = (
            [name("a", other) for other in sorted(set(others.tolist()) - {own})]
            for others in (self._former[members], self.placed["assembly"][self.reverse_sides[members]])
        )
        other_side = backs[0] if backs else ""
        return Assembly(name("a", own), name("c", cluster), members, MATERIALS[kind], blank, run, formerly, other_side)

    def assembly_of(self, member: int) -> Assembly:
        return self.assembly(np.flatnonzero(self.placed["assembly"] == self.placed["assembly"][member]))

    def dpi(self, assembly: Assembly) -> float:
        """Of its canvas; 0 if it is not known."""
        return float(
            self.metadata["materials"][assembly.material]["dpi"] / self.placed["scale"][assembly.members].min()
        )

    def canvas(self, assembly: Assembly) -> Canvas:
        from archive_restore.export.canvas import Canvas

        strips = assembly.material == "strips"
        return Canvas(self.inventory.reader(), self.numbers[assembly.members], *self.poses(assembly), strips)

    def poses(self, assembly: Assembly) -> tuple[np.ndarray, np.ndarray]:
        """From each member's mask to the assembly's canvas, which has the resolution of its finest scan."""
        placed = self.placed[assembly.members]
        return placed["rotation"] * (placed["scale"] / placed["scale"].min()), placed["translation"] / placed[
            "scale"
        ].min()

    def version(self, assembly: Assembly) -> str:
        """Changes when its picture does."""
        return digest(*self.poses(assembly))[:8]

    def sightings(self, member: int) -> list[tuple[Scan, int]]:
        return self.inventory.sightings[self.numbers[member]]

    def side(self, member: int) -> str:
        """As the catalogue or the file's name has it; but the two faces of a piece are never on the same side."""
        reverse_side = int(self.reverse_sides[member])
        own, other = (stated_side(self.sightings(m)[0][0]) for m in (member, reverse_side))
        if reverse_side == member:
            return own
        return (
            "recto"
            if (own != "recto", own == "verso", member) < (other != "recto", other == "verso", reverse_side)
            else "verso"
        )

    def name(self, member: int) -> str:
        """Both faces of a piece go by the id of its recto."""
        reverse_side = self.reverse_sides[member]
        return name("f", self.ids[reverse_side if reverse_side != member and self.side(member) == "verso" else member])

    @cached_property
    def names(self) -> list[str]:
        return [self.name(member) for member in range(len(self.ids))]

    def label(self, member: int) -> str:
        scan = self.sightings(member)[0][0]
        return f"{scan.inventory or scan.file} ({self.name(member)})"

    @property
    def lone(self) -> int:
        """How many pieces are joined to nothing, on either side."""
        alone = np.zeros(len(self.ids), bool)
        alone[
            [assembly.members[0] for assembly in self.assemblies if len(assembly.members) == 1 and not assembly.blank]
        ] = True
        return int((alone & alone[self.reverse_sides] & (self.reverse_sides >= np.arange(len(alone)))).sum())

    @cached_property
    def joins(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The table of joins, with the places of their ends: used ones first, then by falling probability."""
        return among(self._table.whole(), self.ids)

    def joins_of(self, assembly: Assembly) -> np.ndarray:
        """The rows of the joins that hold it together."""
        return np.flatnonzero(np.isin(self.joins[1], assembly.members) & self.joins[0]["used"])

    def pieces(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """One number for each pair of pieces, whichever of their sides are given."""
        return pair_keys(np.minimum(a, self.reverse_sides[a]), np.minimum(b, self.reverse_sides[b]))

    @cached_property
    def ruled(self) -> dict[int, Verdict]:
        """The verdicts in force on placed pieces, by `pieces`."""
        ends, known = find_ids(self.ids, np.array(list(self.verdicts), np.uint64).ravel())
        known = known[::2] & known[1::2]
        kept = [verdict for verdict, placed in zip(self.verdicts.values(), known, strict=True) if placed]
        return dict(zip(self.pieces(*ends.reshape(-1, 2)[known].T).tolist(), kept, strict=True))

    def verdict(self, a: int, b: int) -> Verdict | None:
        return self.ruled.get(int(self.pieces(np.array(a), np.array(b))))

    @cached_property
    def answers(self) -> np.ndarray:
        """For each join: 1 if it was ruled right, -1 if wrong, and otherwise 0."""
        keys = self.pieces(*self.joins[1:])
        right, wrong = ([key for key, v in self.ruled.items() if v.verdict == answer] for answer in ("right", "wrong"))
        return np.isin(keys, right).astype(int) - np.isin(keys, wrong)

    def unmet(self) -> Iterator[Verdict]:
        """The verdicts that the result goes against."""
        keys = np.array(list(self.ruled), int)
        made = np.isin(keys, self.pieces(*self.joins[1:])[self.joins[0]["used"]])
        return (v for v, joined in zip(self.ruled.values(), made, strict=True) if joined != (v.verdict == "right"))

    def questions(self, recommender: Recommender) -> np.ndarray:
        """Rows of the joins, the best first, each pair of pieces once."""
        assembly_of = np.unique(self.placed["assembly"], return_inverse=True)[1]
        rows = rank_questions(recommender, *self.joins, assembly_of, self.answers)
        if (self.reverse_sides != np.arange(len(self.reverse_sides))).any():
            rows = rows[np.sort(np.unique(self.pieces(*self.joins[1:])[rows], return_index=True)[1])]
        return rows

    @cached_property
    def weakest_joins(self) -> np.ndarray:
        """For each placed fragment, the lowest probability among its joins; infinite if it has none."""
        weakest, (joins, *ends) = np.full(len(self.placed), np.inf), self.joins
        probabilities = np.where(self.answers > 0, 1, joins["probability"].astype(float))[joins["used"]]
        for end in ends:
            np.minimum.at(weakest, end[joins["used"]], probabilities)
        return np.minimum(weakest, weakest[self.reverse_sides])

    @cached_property
    def notes(self) -> dict[int, list[dict[str, Any]]]:
        """What was set aside or flagged, by content."""
        notes: dict[int, list[dict[str, Any]]] = defaultdict(list)
        for column in self.archive.segments.read(self.inventory.segments, "notes"):
            for note in unpack_json(column):
                if note["content"] in self.inventory.scans_of and note not in notes[note["content"]]:
                    notes[note["content"]].append(note)
        return dict(sorted(notes.items(), key=lambda item: self.inventory.scans_of[item[0]][0].file))

    @cached_property
    def rejected(self) -> list[Scan]:
        return sorted((s for s in self.inventory.scans.values() if s.reason and not s.withdrawn), key=lambda s: s.file)

    def inventory_numbers(self, members: np.ndarray) -> list[str]:
        return sorted({scan.inventory for member in members.tolist() for scan, _ in self.sightings(member)} - {""})
