"""The tables of a result, with their values as they are. `csv_tables.py` and `restoration.py` give them their form."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from typing import Any

import numpy as np

from archive_restore.archive.tables import Scan, unpack_mask
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.export.reasons import named
from archive_restore.export.solids import posed_solids
from archive_restore.export.table_columns import (
    RESERVED_NAMES,
    AssemblyRow,
    Column,
    JoinRow,
    NoteRow,
    PlacementRow,
    QuestionRow,
    RejectedRow,
    SolidRow,
    VerdictRow,
    columns_of,
    guarded_text,
)
from archive_restore.results.output_ids import fragment_name
from archive_restore.results.placed_joins import RIGHT, UNCHECKED, WRONG, PlacedJoins
from archive_restore.results.result import Result
from archive_restore.results.scan_notes import ScanNote, rejected_scans
from archive_restore.settings import Recommender

MOST_QUESTIONS = 10_000
ROWS_AT_ONCE = 50_000  # as Python objects
_ANSWERS = {UNCHECKED: "", RIGHT: "right", WRONG: "wrong"}


@dataclass(frozen=True)
class Table:
    row_type: type  # one of `table_columns`
    rows: Iterable[Any]  # read once
    catalogue_headings: Sequence[str] = ()

    @property
    def columns(self) -> list[Column]:
        return columns_of(self.row_type) + [Column(name, str, guarded_text) for name in self.catalogue_headings]

    def parts(self) -> Iterator[list[Sequence[Any]]]:
        """Some rows at a time, as the values of each of `columns`."""
        own_count = len(columns_of(self.row_type))
        rows = iter(self.rows)
        while part := list(islice(rows, ROWS_AT_ONCE)):
            fields = list(zip(*part, strict=True))
            catalogue = zip(*fields[-1], strict=True) if self.catalogue_headings else ()
            yield [*fields[:own_count], *catalogue]


class _CatalogueColumns:
    """What a catalogue adds to the tables: nothing, if the archive has had none."""

    def __init__(self, scans: Iterable[Scan]) -> None:
        scans = sorted(scans, key=lambda scan: scan.file)
        self._names = list(dict.fromkeys(name for scan in scans for name in scan.columns))
        self.exists = bool(self._names) or any(scan.inventory for scan in scans)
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
def _reasons(*codes: int) -> str:
    return " ".join(f"{feature}({'+' if favours else '-'})" for feature, favours in named(codes))


class Tables:
    def __init__(self, result: Result) -> None:
        self._result = result
        self._fragments = result.fragments
        self._catalogue = _CatalogueColumns(result.inventory.scans.values())

    def placements(self) -> Table:
        return Table(PlacementRow, self._placement_rows(), self._catalogue.headings)

    def joins(self) -> Table:
        return self.some_joins(self._result.joins, self._result.verdicts.answers)

    def some_joins(self, joins: PlacedJoins, answers: np.ndarray) -> Table:
        return Table(JoinRow, self._once_a_piece(joins, answers), self._catalogue.pair_headings)

    def questions(self, recommender: Recommender) -> Table:
        return Table(QuestionRow, self._question_rows(recommender), self._catalogue.pair_headings)

    def verdicts(self, log: VerdictLog) -> Table:
        """Every one, in order, so that the table can be given to another archive of the same scans."""
        return Table(VerdictRow, self._verdict_rows(log))

    def assemblies(self) -> Table:
        return Table(AssemblyRow, self._assembly_rows(), self._catalogue.headings)

    def rejected(self) -> Table:
        scans = rejected_scans(self._result.inventory)
        rows = (RejectedRow(scan.file, scan.reason, scan.name, self._catalogue.of(scan)) for scan in scans)
        return Table(RejectedRow, rows, self._catalogue.headings)

    def set_aside(self, notes: Mapping[int, Sequence[ScanNote]]) -> Table:
        rows = chain(self._note_rows(notes, set_aside=True), self._blank_rows())
        return Table(NoteRow, rows, self._catalogue.headings)

    def flagged(self, notes: Mapping[int, Sequence[ScanNote]]) -> Table:
        return Table(NoteRow, self._note_rows(notes, set_aside=False), self._catalogue.headings)

    def solids(self) -> Table:
        return Table(SolidRow, self._solid_rows(), self._catalogue.headings)

    def _placement_rows(self) -> Iterator[PlacementRow]:
        fragments = self._fragments
        whereabouts = self._result.inventory.stored[["origin", "centre"]]
        for assembly in self._result.assemblies:
            poses = fragments.poses(assembly.members)
            posed = zip(assembly.members.tolist(), poses.rotations.tolist(), poses.translations.tolist(), strict=True)
            for member, rotation, translation in posed:
                for scan, stored_row in fragments.sightings(member):
                    origin, centre = whereabouts[stored_row].item()
                    from_scan = translation - rotation * origin
                    yield PlacementRow(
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
                        catalogue=self._catalogue.of(scan),
                    )

    def _once_a_piece(self, joins: PlacedJoins, answers: np.ndarray) -> Iterator[JoinRow]:
        """A join between two-sided pieces is stored for both sides. The first is listed."""
        fragments = self._fragments
        two_sided = np.flatnonzero(fragments.reverse_sides != np.arange(len(fragments)))
        two_sided_names = {fragments.names[member] for member in two_sided.tolist()}
        seen = set()
        for row in self._join_rows(joins, answers):
            if row.a in two_sided_names or row.b in two_sided_names:
                pair = frozenset((row.a, row.b))
                if pair in seen:
                    continue
                seen.add(pair)
            yield row

    def _join_rows(self, joins: PlacedJoins, answers: np.ndarray) -> Iterator[JoinRow]:
        names = self._fragments.names
        stored = [joins.rows[field] for field in ("probability", "used", "reasons", "ribbon_error")]
        for first in range(0, len(answers), ROWS_AT_ONCE):
            part = [column[first : first + ROWS_AT_ONCE].tolist() for column in (joins.a, joins.b, answers, *stored)]
            for a, b, answer, probability, used, reasons, error_mm in zip(*part, strict=True):
                yield JoinRow(
                    a=names[a],
                    b=names[b],
                    probability=probability,
                    used=used,
                    verdict=_ANSWERS[answer],
                    reasons=_reasons(*reasons),
                    ribbon_error=error_mm if error_mm >= 0 else math.nan,
                    catalogue=self._inventory_numbers(a, b),
                )

    def _inventory_numbers(self, *ends: int) -> list[str]:
        if not self._catalogue.exists:
            return []
        return ["; ".join(self._fragments.inventory_numbers(np.array([end]))) for end in ends]

    def _question_rows(self, recommender: Recommender) -> Iterator[QuestionRow]:
        names = self._fragments.names
        joins = self._result.joins
        asked = self._result.doubts.questions(recommender)[:MOST_QUESTIONS]
        beliefs = joins.rows[asked][["probability", "used"]].tolist()
        for a, b, (probability, used) in zip(joins.a[asked], joins.b[asked], beliefs, strict=True):
            yield QuestionRow(names[a], names[b], "", probability, used, self._inventory_numbers(a, b))

    def _verdict_rows(self, log: VerdictLog) -> Iterator[VerdictRow]:
        if not log.batches:
            return
        in_force = self._result.verdicts
        states = {id(verdict): "holds" for verdict in in_force.by_pair.values()}  # by identity: one may be given twice
        states |= {id(verdict): "not met" for verdict in in_force.unmet()}
        names = dict(zip(self._fragments.ids.tolist(), self._fragments.names, strict=True))
        for verdict in chain.from_iterable(log.batches):
            a, b = (names.get(end, fragment_name(end)) for end in (verdict.a, verdict.b))
            yield VerdictRow(a, b, verdict.verdict, verdict.who, verdict.when, states.get(id(verdict), ""))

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

    def _note_row(self, scan: Scan, what: str, box: tuple[int, int, int, int]) -> NoteRow:
        return NoteRow(scan.file, what, *box, scan.name, self._catalogue.of(scan))

    def _note_rows(self, notes: Mapping[int, Sequence[ScanNote]], set_aside: bool) -> Iterator[NoteRow]:
        for content, own_notes in notes.items():
            chosen = [note for note in own_notes if note.set_aside == set_aside]
            for scan in self._result.inventory.scans_of[content]:
                yield from (self._note_row(scan, note.what, note.box) for note in chosen)

    def _blank_rows(self) -> Iterator[NoteRow]:
        inventory = self._result.inventory
        members = np.flatnonzero(self._fragments.placed["blank"])
        masks = inventory.reader().read("masks", self._fragments.numbers[members])
        for member, mask in zip(members.tolist(), masks, strict=True):
            what = f"blank {self._result.assemblies.made_of(np.array([member])).drawer.noun}"
            height, width = unpack_mask(mask).shape
            for scan, stored_row in self._fragments.sightings(member):
                origin = inventory.stored["origin"][stored_row]
                yield self._note_row(scan, what, (int(origin.real), int(origin.imag), width, height))

    def _solid_rows(self) -> Iterator[SolidRow]:
        for solid in posed_solids(self._result):
            name = self._fragments.name(solid.member)
            for scan in self._fragments.scans(solid.member):
                own = name, scan.file, solid.assembly.name, solid.thickness_mm, *solid.matrix[:3].ravel(), scan.name
                yield SolidRow._make([*own, self._catalogue.of(scan)])
