"""The CSV files of an export. docs/outputs.md describes their columns."""

from __future__ import annotations

import csv
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain

import numpy as np

from archive_restore.archive.folders import Folder
from archive_restore.archive.tables import Scan, unpack_mask
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.export.reasons import named
from archive_restore.export.solids import posed_solids
from archive_restore.results.result import Result, name
from archive_restore.settings import Recommender

Rows = Iterator[Sequence[object]]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_PLACEMENTS = (
    "fragment", "file", "x", "y", "cluster", "assembly", "m00", "m01", "m02", "m10", "m11", "m12", "side", "matched_as",
)  # fmt: skip
_OUR_COLUMNS = {
    *_PLACEMENTS,
    "inventory",
    "reason",
    "what",
    "left",
    "top",
    "width",
    "height",
    "fragments",
    "run",
    "new",
}
MOST_QUESTIONS = 10_000
ROWS_AT_ONCE = 50_000


def _path(file: str) -> str:
    """A spreadsheet would run a name like `=cmd.png` as a formula; `./=cmd.png` is the same file, and plain text."""
    return f"./{file}" if _FORMULA.match(file) else file


def _text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not re.fullmatch(r"-\d+(\.\d+)?", text) else text


@cache
def _reasons(*codes: int) -> str:
    return " ".join(f"{feature}({'+' if favours else '-'})" for feature, favours in named(codes))


class _Tables:
    def __init__(self, result: Result) -> None:
        self.result, scans = result, sorted(result.inventory.scans.values(), key=lambda scan: scan.file)
        self.free = list(dict.fromkeys(column for scan in scans for column in scan.columns))
        self.catalogued = bool(self.free) or any(scan.inventory for scan in scans)
        headings = (f"catalogue {column}" if column.lower() in _OUR_COLUMNS else _text(column) for column in self.free)
        self.headings = ["inventory", *headings] if self.catalogued else []
        self.pair_headings = ["a_inventory", "b_inventory"] if self.catalogued else []

    def _details(self, scans: Sequence[Scan]) -> list[str]:
        if not self.catalogued:
            return []
        values = zip(
            *([scan.inventory, *(scan.columns.get(column, "") for column in self.free)] for scan in scans), strict=True
        )
        return [_text("; ".join(sorted(set(column) - {""}))) for column in values]

    def placements(self) -> Rows:
        yield *_PLACEMENTS, *self.headings
        result, stored = self.result, self.result.inventory.stored[["origin", "centre"]]
        for assembly in result.assemblies:
            for member, rotation, translation in zip(
                *(part.tolist() for part in (assembly.members, *result.poses(assembly))), strict=True
            ):
                for scan, place in result.sightings(member):
                    origin, centre = stored[place].item()
                    moved = translation - rotation * origin
                    yield (
                        result.names[member], _path(scan.file), f"{centre.real:.2f}", f"{centre.imag:.2f}",
                        assembly.cluster, assembly.name,
                        f"{rotation.real:z.7f}", f"{-rotation.imag:z.7f}", f"{moved.real:z.3f}",
                        f"{rotation.imag:z.7f}", f"{rotation.real:z.7f}", f"{moved.imag:z.3f}",
                        result.side(member), assembly.material, *self._details([scan]),
                    )  # fmt: skip

    def _numbers(self, a: int, b: int) -> list[str]:
        return [_text("; ".join(self.result.inventory_numbers(np.array([end])))) for end in (a, b) if self.catalogued]

    def joins(self) -> Rows:
        yield "a", "b", "probability", "used", "verdict", "reasons", "ribbon_error", *self.pair_headings
        result, names, reverse_sides, seen = self.result, self.result.names, self.result.reverse_sides.tolist(), set()
        joins, *ends = result.joins
        columns = *ends, result.answers, *(joins[field] for field in ("probability", "used", "reasons", "ribbon_error"))
        for first in range(0, len(joins), ROWS_AT_ONCE):
            part = (column[first : first + ROWS_AT_ONCE].tolist() for column in columns)
            for a, b, answer, probability, used, reasons, error in zip(*part, strict=True):
                if (
                    reverse_sides[a] != a or reverse_sides[b] != b
                ):  # a join between two-sided pieces shows on both sides
                    if (pair := frozenset((names[a], names[b]))) in seen:
                        continue
                    seen.add(pair)
                evidence = ("", "right", "wrong")[answer], _reasons(*reasons), f"{error:.3f}" if error >= 0 else ""
                yield names[a], names[b], f"{probability:.5f}", int(used), *evidence, *self._numbers(a, b)

    def questions(self, recommender: Recommender) -> Rows:
        yield "a", "b", "verdict", "probability", "used", *self.pair_headings
        rows, names = self.result.questions(recommender)[:MOST_QUESTIONS], self.result.names
        joins, *ends = (part[rows] for part in self.result.joins)
        for (probability, used), a, b in zip(joins[["probability", "used"]].tolist(), *ends, strict=True):
            yield names[a], names[b], "", f"{probability:.5f}", int(used), *self._numbers(a, b)

    def verdicts(self, log: VerdictLog) -> Rows:
        """Every one, in order, so that the table can be given to another archive of the same scans."""
        yield "a", "b", "verdict", "who", "when", "state"
        result, verdicts = self.result, [verdict for batch in log.batches for verdict in batch]
        states = {id(v): "holds" for v in result.ruled.values()} | {id(v): "not met" for v in result.unmet()}
        names = dict(zip(result.ids.tolist(), result.names, strict=True)) if verdicts else {}
        for v in verdicts:
            yield (
                *(names.get(end, name("f", end)) for end in (v.a, v.b)),
                v.verdict,
                _text(v.who),
                v.when,
                states.get(id(v), ""),
            )

    def assemblies(self) -> Rows:
        yield "assembly", "cluster", "fragments", "weakest_join", "run", "new", "formerly", "other_side", *self.headings
        result = self.result
        for a in result.assemblies:
            weakest, new = result.weakest_joins[a.members].min(), int(a.run == result.metadata["run"])
            details = self._details([scan for member in a.members for scan, _ in result.sightings(member)])
            weakest = f"{weakest:.5f}" if np.isfinite(weakest) else ""
            yield a.name, a.cluster, len(a.members), weakest, a.run, new, " ".join(a.formerly), a.other_side, *details

    def rejected(self) -> Rows:
        yield "file", "reason", *self.headings
        yield from ((_path(scan.file), _text(scan.reason), *self._details([scan])) for scan in self.result.rejected)

    def notes(self, set_aside: bool) -> Rows:
        yield "file", "what", "left", "top", "width", "height", *self.headings
        for content, notes in self.result.notes.items():
            for scan in self.result.inventory.scans_of[content]:
                yield from (
                    (_path(scan.file), n["what"], *n["box"], *self._details([scan]))
                    for n in notes
                    if n["set_aside"] == set_aside
                )

    def blanks(self) -> Rows:
        result, members = self.result, np.flatnonzero(self.result.placed["blank"])
        for member, mask in zip(
            members.tolist(), result.inventory.reader().read("masks", result.numbers[members]), strict=True
        ):
            for scan, place in result.sightings(member):
                origin, size = result.inventory.stored["origin"][place], unpack_mask(mask).shape[::-1]
                yield _path(scan.file), "blank strip", int(origin.real), int(origin.imag), *size, *self._details([scan])

    def solids(self) -> Rows:
        yield (
            "fragment",
            "file",
            "assembly",
            "thickness_mm",
            *(f"t{r}{c}" for r in range(3) for c in range(4)),
            *self.headings,
        )
        for assembly, member, matrix, thickness_mm in posed_solids(self.result):
            for scan, _ in self.result.sightings(member):
                cells = f"{thickness_mm:.1f}", *(f"{value:z.6f}" for value in matrix[:3].ravel())
                yield self.result.name(member), _path(scan.file), assembly.name, *cells, *self._details([scan])


def write_tables(result: Result, log: VerdictLog, out: Folder, recommender: Recommender) -> list[str]:
    """Returns the files' names."""
    tables = _Tables(result)
    files = {
        "placements.csv": tables.placements(),
        "joins.csv": tables.joins(),
        "questions.csv": tables.questions(recommender),
        "verdicts.csv": tables.verdicts(log),
        "assemblies.csv": tables.assemblies(),
        "rejected.csv": tables.rejected(),
        "set_aside.csv": chain(tables.notes(set_aside=True), tables.blanks()),
        "flagged.csv": tables.notes(set_aside=False),
    }
    if result.inventory.stored["slab"].any():
        files["solids.csv"] = tables.solids()
    for file, rows in files.items():
        with tempfile.SpooledTemporaryFile(16 * 2**20) as spool:
            text = io.TextIOWrapper(spool, encoding="utf-8", errors="backslashreplace", newline="")
            csv.writer(text).writerows(rows)
            text.detach().seek(0)
            out.upload(file, spool)
    return list(files)
