"""The CSV files of an export. docs/outputs.md describes their columns."""

from __future__ import annotations

import csv
import io
import re
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np

from archive_restore.archive.folders import Folder
from archive_restore.archive.tables import Scan
from archive_restore.export.result import Result

Rows = Iterator[Sequence[object]]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_PLACEMENTS = ("fragment", "file", "x", "y", "cluster", "assembly", "m00", "m01", "m02", "m10", "m11", "m12", "side")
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


def _path(file: str) -> str:
    """A spreadsheet would run a name like `=cmd.png` as a formula; `./=cmd.png` is the same file, and plain text."""
    return f"./{file}" if _FORMULA.match(file) else file


def _text(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) and not re.fullmatch(r"-\d+(\.\d+)?", text) else text


class _Tables:
    def __init__(self, result: Result) -> None:
        self.result, scans = result, sorted(result.inventory.scans.values(), key=lambda scan: scan.file)
        self.free = list(dict.fromkeys(column for scan in scans for column in scan.columns))
        self.catalogued = bool(self.free) or any(scan.inventory for scan in scans)
        headings = (f"catalogue {column}" if column.lower() in _OUR_COLUMNS else _text(column) for column in self.free)
        self.headings = ["inventory", *headings] if self.catalogued else []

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
            for member, turn, shift in zip(
                *(part.tolist() for part in (assembly.members, *result.poses(assembly))), strict=True
            ):
                for scan, place in result.sightings[member]:
                    origin, centre = stored[place].item()
                    moved = shift - turn * origin
                    yield (
                        result.names[member], _path(scan.file), f"{centre.real:.2f}", f"{centre.imag:.2f}",
                        assembly.cluster, assembly.name,
                        f"{turn.real:z.7f}", f"{-turn.imag:z.7f}", f"{moved.real:z.3f}",
                        f"{turn.imag:z.7f}", f"{turn.real:z.7f}", f"{moved.imag:z.3f}",
                        result.side(member), *self._details([scan]),
                    )  # fmt: skip

    def joins(self) -> Rows:
        yield "a", "b", "probability", "used", *(("a_inventory", "b_inventory") if self.catalogued else ())
        result, names, twins, seen = self.result, self.result.names, self.result.twins.tolist(), set()
        for joins, *ends in result.joins():
            for (probability, used), a, b in zip(
                joins[["probability", "used"]].tolist(), *(e.tolist() for e in ends), strict=True
            ):
                if twins[a] != a or twins[b] != b:  # a join between two-sided pieces shows on both sides
                    if (pair := frozenset((names[a], names[b]))) in seen:
                        continue
                    seen.add(pair)
                numbers = (
                    _text("; ".join(result.inventory_numbers(np.array([end])))) for end in (a, b) if self.catalogued
                )
                yield names[a], names[b], f"{probability:.5f}", int(used), *numbers

    def assemblies(self) -> Rows:
        yield "assembly", "cluster", "fragments", "weakest_join", "run", "new", "formerly", "other_side", *self.headings
        result = self.result
        for a in result.assemblies:
            weakest, new = result.weakest_joins[a.members].min(), int(a.run == result.facts["run"])
            details = self._details([scan for member in a.members for scan, _ in result.sightings[member]])
            weakest = f"{weakest:.5f}" if np.isfinite(weakest) else ""
            yield a.name, a.cluster, len(a.members), weakest, a.run, new, " ".join(a.formerly), a.other_side, *details

    def rejected(self) -> Rows:
        yield "file", "reason", *self.headings
        yield from ((_path(scan.file), _text(scan.reason), *self._details([scan])) for scan in self.result.rejected)

    def notes(self, set_aside: bool) -> Rows:
        yield "file", "what", "left", "top", "width", "height", *self.headings
        for content, notes in self.result.notes.items():
            for scan in self.result.scans_of[content]:
                yield from (
                    (_path(scan.file), n["what"], *n["box"], *self._details([scan]))
                    for n in notes
                    if n["set_aside"] == set_aside
                )


def write_tables(result: Result, out: Folder) -> list[str]:
    """Returns the files' names."""
    tables = _Tables(result)
    files = {
        "placements.csv": tables.placements(),
        "joins.csv": tables.joins(),
        "assemblies.csv": tables.assemblies(),
        "rejected.csv": tables.rejected(),
        "set_aside.csv": tables.notes(set_aside=True),
        "flagged.csv": tables.notes(set_aside=False),
    }
    for file, rows in files.items():
        with tempfile.SpooledTemporaryFile(16 * 2**20) as spool:
            text = io.TextIOWrapper(spool, encoding="utf-8", errors="backslashreplace", newline="")
            csv.writer(text).writerows(rows)
            text.detach().seek(0)
            out.upload(file, spool)
    return list(files)
