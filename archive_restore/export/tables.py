"""The CSV files of an export. docs/usage.md describes their columns."""

from __future__ import annotations

import csv
import io
import tempfile
from collections.abc import Iterator

from archive_restore.archive.folders import Folder
from archive_restore.export.result import Result, name

Rows = Iterator[tuple[object, ...]]


def _path(file: str) -> str:
    """A spreadsheet would run a name like `=cmd.png` as a formula; `./=cmd.png` is the same file, and plain text."""
    return f"./{file}" if file.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r", "\n")) else file


def _placements(result: Result) -> Rows:
    yield "fragment", "file", "x", "y", "cluster", "assembly", "m00", "m01", "m02", "m10", "m11", "m12"
    stored, zoom = result.inventory.stored[["origin", "centre"]], result.facts["zoom"]
    for assembly in result.assemblies:
        poses = result.placed[["id", "turn", "shift"]][assembly.members].tolist()
        for member, (fragment, turn, shift) in zip(assembly.members, poses, strict=True):
            for file, place in result.sightings(member):
                origin, centre = stored[place].item()
                moved = shift / zoom - turn * origin
                yield (
                    name("f", fragment), _path(file), f"{centre.real:.2f}", f"{centre.imag:.2f}",
                    assembly.cluster, assembly.name,
                    f"{turn.real:z.7f}", f"{-turn.imag:z.7f}", f"{moved.real:z.3f}",
                    f"{turn.imag:z.7f}", f"{turn.real:z.7f}", f"{moved.imag:z.3f}",
                )  # fmt: skip


def _joins(result: Result) -> Rows:
    yield "a", "b", "probability", "used"
    for joins in result.joins():
        yield from ((name("f", a), name("f", b), f"{p:.5f}", int(used)) for a, b, p, used in joins.tolist())


def _assemblies(result: Result) -> Rows:
    yield "assembly", "cluster", "fragments", "weakest_join", "run", "new", "formerly"
    for a in result.assemblies:
        weakest = f"{result.weakest_joins[a.members].min():.5f}" if len(a.members) > 1 else ""
        yield a.name, a.cluster, len(a.members), weakest, a.run, int(a.run == result.facts["run"]), " ".join(a.formerly)


def _rejected(result: Result) -> Rows:
    yield "file", "reason"
    yield from ((_path(scan.file), scan.reason) for scan in result.rejected)


TABLES = {"joins.csv": _joins, "assemblies.csv": _assemblies, "rejected.csv": _rejected, "placements.csv": _placements}


def write_tables(result: Result, out: Folder) -> None:
    for file, rows in TABLES.items():
        with tempfile.SpooledTemporaryFile(16 * 2**20) as spool:
            text = io.TextIOWrapper(spool, encoding="utf-8", errors="backslashreplace", newline="")
            csv.writer(text).writerows(rows(result))
            text.detach().seek(0)
            out.upload(file, spool)
