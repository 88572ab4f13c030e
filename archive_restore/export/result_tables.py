"""The tables of a result, with their values as they are. `csv_tables.py` and `restoration.py` give them their form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, islice, starmap
from typing import Any

import numpy as np

from archive_restore.archive.scan_records import Scan
from archive_restore.archive.tables import unpack_mask
from archive_restore.archive.verdict_log import Verdict, VerdictLog
from archive_restore.export.reasons import named
from archive_restore.export.scan_placements import scan_on_canvas
from archive_restore.export.solids import posed_solids
from archive_restore.export.table_columns import (
    RESERVED_NAMES,
    AssemblyRow,
    Column,
    JoinRow,
    LineageRow,
    NoteRow,
    PlacementRow,
    QuestionRow,
    RejectedRow,
    SolidRow,
    VerdictRow,
    columns_of,
    guarded_text,
)
from archive_restore.readers.verdict_table import ANY_POSE
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.lineage import WITHDRAWN
from archive_restore.results.output_ids import assembly_name, fragment_name
from archive_restore.results.placed_joins import ANSWER_WORDS, PlacedJoins, piece_pairs
from archive_restore.results.repeats import Mapped
from archive_restore.results.result import Result
from archive_restore.results.scan_notes import ScanNote, rejected_scans
from archive_restore.settings import Recommender
from archive_restore.verdicts.scan_poses import ScanPoses, posed_faces
from archive_restore.verdicts.straightened_poses import PosedFaces

MOST_QUESTIONS = 10_000
ROWS_AT_ONCE = 5_000  # as Python objects


Part = Mapping[str, Sequence[Any]]  # some rows of a table, as each column's values


@dataclass(frozen=True)
class Table:
    columns: list[Column]
    parts: Iterable[Part]  # read once


def _columns(row_type: type, catalogue_headings: Sequence[str]) -> list[Column]:
    return columns_of(row_type) + [Column(name, str, guarded_text) for name in catalogue_headings]


def _table_of_rows(row_type: type, rows: Iterator[Any], catalogue_headings: Sequence[str] = ()) -> Table:
    own_names = [column.name for column in columns_of(row_type)]

    def parts() -> Iterator[Part]:
        while some := list(islice(rows, ROWS_AT_ONCE)):
            fields = list(zip(*some, strict=True))
            part = dict(zip(own_names, fields[: len(own_names)], strict=True))
            if catalogue_headings:
                part.update(zip(catalogue_headings, zip(*fields[-1], strict=True), strict=True))
            yield part

    return Table(_columns(row_type, catalogue_headings), parts())


class _CatalogueColumns:
    """What a catalogue adds to the tables: nothing, if the archive has had none."""

    def __init__(self, scans: Iterable[Scan]) -> None:
        first_file: dict[tuple[str, ...], str] = {}  # for each set of headings that a catalogued scan has
        for scan in scans:
            if scan.inventory or scan.columns:
                names = tuple(scan.columns)
                first_file[names] = min(scan.file, first_file.get(names, scan.file))
        in_order = sorted(first_file, key=first_file.__getitem__)
        self._names = list(dict.fromkeys(chain.from_iterable(in_order)))
        self.exists = bool(first_file)
        headings = [f"catalogue {name}" if name.lower() in RESERVED_NAMES else name for name in self._names]
        self.headings = ["inventory", *headings] if self.exists else []
        self.pair_headings = ["a_inventory", "b_inventory"] if self.exists else []

    def of(self, scan: Scan) -> list[str]:
        return [scan.inventory, *(scan.columns.get(name, "") for name in self._names)] if self.exists else []

    def of_all(self, scans: Iterable[Scan]) -> list[str]:
        """Each column's distinct values."""
        if not self.exists:
            return []
        columns = zip(*map(self.of, scans), strict=True)
        return ["; ".join(sorted(set(values) - {""})) for values in columns]


@cache
def _reasons(material: int, *codes: int) -> str:
    return " ".join(f"{feature}({'+' if favours else '-'})" for feature, favours in named(material, codes))


def _in_files_own_pixels(row: PlacementRow, stretch: complex) -> PlacementRow:
    """A scan whose pixels are not square was stretched when it was read, about the corner of its first pixel."""
    across = stretch.real
    down = stretch.imag
    if not (across > 1 or down > 1):
        return row
    shift_x = (across - 1) / 2
    shift_y = (down - 1) / 2
    return row._replace(
        x=(row.x - shift_x) / across,
        y=(row.y - shift_y) / down,
        m00=row.m00 * across,
        m01=row.m01 * down,
        m02=row.m02 + row.m00 * shift_x + row.m01 * shift_y,
        m10=row.m10 * across,
        m11=row.m11 * down,
        m12=row.m12 + row.m10 * shift_x + row.m11 * shift_y,
    )


class Tables:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._fragments = result.fragments
        self._scan_poses = ScanPoses(result.inventory)
        self._catalogue = _CatalogueColumns(
            chain(result.inventory.register.present, result.inventory.register.set_aside)
        )

    def placements(self) -> Table:
        return _table_of_rows(PlacementRow, self._placement_rows(), self._catalogue.headings)

    def joins(self) -> Table:
        return self.some_joins(self._result.all_joins())

    def some_joins(self, tables: Iterable[PlacedJoins]) -> Table:
        parts = chain.from_iterable(map(self._join_parts, self._once_a_piece(tables)))
        return Table(_columns(JoinRow, self._catalogue.pair_headings), parts)

    def questions(self, recommender: Recommender) -> Table:
        return _table_of_rows(QuestionRow, self._question_rows(recommender), self._catalogue.pair_headings)

    def verdicts(self, log: VerdictLog) -> Table:
        """Every one, in order, so that the table can be given to another archive of the same scans."""
        return _table_of_rows(VerdictRow, self._verdict_rows(log))

    def assemblies(self) -> Table:
        return _table_of_rows(AssemblyRow, self._assembly_rows(), self._catalogue.headings)

    def lineage(self) -> Table:
        rows = (
            LineageRow(assembly_name(former), "" if now == WITHDRAWN else assembly_name(now), fragments)
            for former, now, fragments in self._result.assemblies.lineage
        )
        return _table_of_rows(LineageRow, rows)

    def rejected(self) -> Table:
        scans = rejected_scans(self._result.inventory)
        rows = (RejectedRow(scan.file, scan.reason, scan.name, self._catalogue.of(scan)) for scan in scans)
        return _table_of_rows(RejectedRow, rows, self._catalogue.headings)

    def set_aside(self, notes: Mapping[int, Sequence[ScanNote]]) -> Table:
        rows = chain(self._note_rows(notes, set_aside=True), self._blank_rows())
        return _table_of_rows(NoteRow, rows, self._catalogue.headings)

    def flagged(self, notes: Mapping[int, Sequence[ScanNote]]) -> Table:
        return _table_of_rows(NoteRow, self._note_rows(notes, set_aside=False), self._catalogue.headings)

    def solids(self) -> Table:
        return _table_of_rows(SolidRow, self._solid_rows(), self._catalogue.headings)

    def _placement_rows(self) -> Iterator[PlacementRow]:
        fragments = self._fragments
        inventory = self._result.inventory
        whereabouts = inventory.batches.fragments[["id", "origin", "centre"]]
        stretches = inventory.batches.fragments["stretch"]
        for assembly in self._result.assemblies:
            poses = fragments.poses(assembly.members)
            posed = zip(assembly.members.tolist(), poses.rotations.tolist(), poses.translations.tolist(), strict=True)
            for member, *pose in posed:
                for scan, stored_row in fragments.sightings(member):
                    own_id, origin, centre = whereabouts[stored_row].item()
                    stand_in = inventory.stand_in(own_id)
                    straightening = inventory.straightenings.get(stand_in.id)
                    rotation, from_scan, perspective = scan_on_canvas(
                        origin, stand_in, straightening, Mapped(member, *pose)
                    )
                    row = PlacementRow(
                        fragment=fragments.names[member],
                        file=scan.file,
                        x=centre.real,
                        y=centre.imag,
                        cluster=assembly.cluster,
                        assembly=assembly.name,
                        m00=rotation.real,
                        m01=-rotation.imag,
                        m02=from_scan.real,
                        m10=rotation.imag,
                        m11=rotation.real,
                        m12=from_scan.imag,
                        side=fragments.side(member),
                        matched_as=assembly.material,
                        scan=scan.name,
                        scan_page=self._page_of(stored_row),
                        **perspective,
                        catalogue=self._catalogue.of(scan),
                    )
                    yield _in_files_own_pixels(row, complex(stretches[stored_row]))

    def _page_of(self, stored_row: int) -> int:
        return int(self._result.inventory.batches.fragments["page"][stored_row]) or 1

    @cached_property
    def _names(self) -> np.ndarray:
        return np.array(self._fragments.names, object)

    @cached_property
    def _numbers(self) -> np.ndarray:
        """Each member's inventory numbers, as a cell."""
        members = np.arange(len(self._fragments)).reshape(-1, 1)
        return np.array(["; ".join(self._fragments.inventory_numbers(member)) for member in members], object)

    def _once_a_piece(self, tables: Iterable[PlacedJoins]) -> Iterator[PlacedJoins]:
        """The rows to list. A join between two-sided pieces is stored for both sides, and the first stands for both."""
        reverse_sides = self._fragments.reverse_sides
        listed_pairs = np.empty(0, np.int64)
        for joins in tables:
            is_two_sided = (reverse_sides[joins.a] != joins.a) | (reverse_sides[joins.b] != joins.b)
            doubled = np.flatnonzero(is_two_sided)
            pairs = piece_pairs(self._fragments, joins.a[doubled], joins.b[doubled])
            pairs, firsts = np.unique(pairs, return_index=True)
            is_new = ~find_ids(listed_pairs, pairs)[1]
            listed_pairs = np.insert(listed_pairs, np.searchsorted(listed_pairs, pairs[is_new]), pairs[is_new])
            is_listed = ~is_two_sided
            is_listed[doubled[firsts[is_new]]] = True
            yield PlacedJoins(joins.rows[is_listed], joins.a[is_listed], joins.b[is_listed])

    def _join_parts(self, joins: PlacedJoins) -> Iterator[Part]:
        """Column by column, which is quicker than by rows: this is by far the longest table."""
        names = self._names
        answers = self._result.verdicts.answers_on(joins)
        for first in range(0, len(joins.rows), ROWS_AT_ONCE):
            chosen = slice(first, first + ROWS_AT_ONCE)
            rows = joins.rows[chosen]
            materials = self._fragments.placed["material"][joins.a[chosen]]
            part = {
                "a": names[joins.a[chosen]].tolist(),
                "b": names[joins.b[chosen]].tolist(),
                "probability": rows["probability"].tolist(),
                "used": rows["used"].tolist(),
                "verdict": [ANSWER_WORDS[answer] for answer in answers[chosen].tolist()],
                "reasons": list(starmap(_reasons, np.c_[materials, rows["reasons"]].tolist())),
                "ribbon_error": np.where(rows["ribbon_error"] >= 0, rows["ribbon_error"], np.nan).tolist(),
                "pose": self._suggested_poses(rows),
            }
            if self._catalogue.exists:
                part["a_inventory"] = self._numbers[joins.a[chosen]].tolist()
                part["b_inventory"] = self._numbers[joins.b[chosen]].tolist()
            yield part

    def _suggested_poses(self, joins: np.ndarray) -> list[str]:
        """For the rows that are not used. The pose of a used one follows from `placements.csv`."""
        cells = [""] * len(joins)
        unused = np.flatnonzero(~joins["used"])
        for row, posed in zip(unused, joins[["a", "b", "rotation", "translation"]][unused].tolist(), strict=True):
            faces = PosedFaces(*posed)
            cells[row] = self._scan_poses.cell(faces, (fragment_name(faces.a), fragment_name(faces.b)))
        return cells

    def _inventory_numbers(self, *ends: int) -> list[str]:
        if not self._catalogue.exists:
            return []
        return self._numbers[list(ends)].tolist()

    def _question_rows(self, recommender: Recommender) -> Iterator[QuestionRow]:
        names = self._fragments.names
        joins = self._result.joins
        asked = self._result.doubts.questions(recommender)[:MOST_QUESTIONS]
        rows = joins.rows[asked]
        shown = self._result.pair_poses.as_shown(rows, joins.a[asked], joins.b[asked])
        questions = zip(rows[["a", "b", "probability", "used"]].tolist(), shown.tolist(), strict=True)
        for (a_id, b_id, probability, used), (a, b, _, rotation, translation) in questions:
            pose = self._scan_poses.cell(PosedFaces(a_id, b_id, rotation, translation), (names[a], names[b]))
            yield QuestionRow(names[a], names[b], "", probability, used, pose, self._inventory_numbers(a, b))

    def _verdict_rows(self, log: VerdictLog) -> Iterator[VerdictRow]:
        if not log.batches:
            return
        # By identity, since one may be given twice.
        states = {id(placed.verdict): placed.state for placed in self._result.verdicts.placed}
        names = dict(zip(self._fragments.ids.tolist(), self._fragments.names, strict=True))
        for verdict in log.history():
            a, b = (names.get(end, fragment_name(end)) for end in (verdict.a, verdict.b))
            state = states.get(id(verdict), "")
            yield VerdictRow(a, b, verdict.verdict, verdict.who, verdict.when, state, self._pose_cell(verdict, (a, b)))

    def _pose_cell(self, verdict: Verdict, names: tuple[str, str]) -> str:
        if verdict.pose:
            return self._scan_poses.cell(posed_faces(verdict), names)
        return ANY_POSE if verdict.verdict in ("right", "wrong") else ""

    def _assembly_rows(self) -> Iterator[AssemblyRow]:
        for assembly in self._result.assemblies:
            weakest = float(self._result.doubts.weakest_joins[assembly.members].min())
            scans = (scan for member in assembly.members for scan in self._fragments.scans(member))
            yield AssemblyRow(
                assembly=assembly.name,
                cluster=assembly.cluster,
                fragments=len(assembly.members),
                weakest_join=weakest if math.isfinite(weakest) else math.nan,
                run=assembly.run,
                new=assembly.run == self._result.metadata["run"],
                formerly=" ".join(assembly.formerly),
                other_side=assembly.other_side,
                catalogue=self._catalogue.of_all(scans),
            )

    def _note_row(self, scan: Scan, what: str, box: tuple[int, int, int, int], page: int) -> NoteRow:
        return NoteRow(scan.file, what, *box, scan.name, page, self._catalogue.of(scan))

    def _note_rows(self, notes: Mapping[int, Sequence[ScanNote]], set_aside: bool) -> Iterator[NoteRow]:
        for content, own_notes in notes.items():
            chosen = [note for note in own_notes if note.set_aside == set_aside]
            for scan in self._result.inventory.scans_of[content]:
                yield from (self._note_row(scan, note.what, note.box, note.page) for note in chosen)

    def _blank_rows(self) -> Iterator[NoteRow]:
        inventory = self._result.inventory
        members = np.array([assembly.members[0] for assembly in self._result.assemblies if assembly.blank], int)
        members.sort()
        masks = inventory.reader().read("masks", self._fragments.numbers[members])
        for member, mask in zip(members.tolist(), masks, strict=True):
            what = f"blank {self._result.assemblies.made_of(np.array([member])).drawer.noun}"
            height, width = unpack_mask(mask).shape
            for scan, stored_row in self._fragments.sightings(member):
                origin = inventory.batches.fragments["origin"][stored_row]
                box = (int(origin.real), int(origin.imag), width, height)
                yield self._note_row(scan, what, box, self._page_of(stored_row))

    def _solid_rows(self) -> Iterator[SolidRow]:
        for solid in posed_solids(self._result):
            name = self._fragments.name(solid.member)
            for scan in self._fragments.own_scans(solid.member):
                own = name, scan.file, solid.assembly.name, solid.thickness_mm, *solid.matrix[:3].ravel(), scan.name
                yield SolidRow._make([*own, self._catalogue.of(scan)])
