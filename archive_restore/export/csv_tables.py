"""The CSV files of an export."""

from __future__ import annotations

import csv
import io
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence

from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.export.failures import Failures
from archive_restore.export.output_folder import OutputFolder
from archive_restore.export.result_tables import Table, Tables
from archive_restore.export.table_columns import Column, QuestionRow, columns_of, guarded_text
from archive_restore.results.result import Result
from archive_restore.results.scan_notes import ScanNote
from archive_restore.settings import Recommender

QUESTIONS = "questions.csv"
IN_MEMORY_BYTES = 16 * 2**20  # a larger table is written through a temporary file
_TABLES = re.compile(r"\w+\.csv")


def write_tables(
    result: Result,
    log: VerdictLog,
    notes: Mapping[int, Sequence[ScanNote]],
    recommender: Recommender,
    out: OutputFolder,
    failures: Failures,
) -> list[str]:
    """Returns the files' names."""
    tables = Tables(result)
    files = {
        "placements.csv": tables.placements(),
        "joins.csv": tables.joins(),
        QUESTIONS: tables.questions(recommender),
        "verdicts.csv": tables.verdicts(log),
        "assemblies.csv": tables.assemblies(),
        "rejected.csv": tables.rejected(),
        "flagged.csv": tables.flagged(notes),
    }
    if out.is_inherited(QUESTIONS) and not _is_unanswered(out.read(QUESTIONS)):
        out.leave_alone(QUESTIONS)
    written = [_write_table(out, name, table) for name, table in files.items()]
    # These read other parts of the archive, where damage may lie that the rest never meet.
    with failures.making("lineage.csv"):
        written.append(_write_table(out, "lineage.csv", tables.lineage()))
    with failures.making("set_aside.csv"):
        written.append(_write_table(out, "set_aside.csv", tables.set_aside(notes)))
    if result.inventory.batches.fragments["slab"].any():
        with failures.making("solids.csv"):
            written.append(_write_table(out, "solids.csv", tables.solids()))
    out.clear(_TABLES, keep=written)
    return written


def _is_unanswered(questions: bytes) -> bool:
    """Whether the table still has the headings of an earlier release, and nothing under `verdict`."""
    try:
        rows = csv.DictReader(io.StringIO(questions.decode(), newline=""))
        headings = [column.name for column in columns_of(QuestionRow) if column.name != "pose"]
        return list(rows.fieldnames or ())[: len(headings)] == headings and not any(row["verdict"] for row in rows)
    except (UnicodeDecodeError, csv.Error):
        return False


def _cells(column: Column, values: Sequence[object]) -> Iterable[object]:
    return map(column.as_cell, values) if column.as_cell else values


def _write_table(out: OutputFolder, name: str, table: Table) -> str:
    with tempfile.SpooledTemporaryFile(IN_MEMORY_BYTES) as spool:
        text = io.TextIOWrapper(spool, encoding="utf-8", errors="backslashreplace", newline="")
        writer = csv.writer(text)
        writer.writerow(guarded_text(column.name) for column in table.columns)
        for part in table.parts:
            writer.writerows(zip(*(_cells(column, part[column.name]) for column in table.columns), strict=True))
        text.detach()
        return out.upload(name, spool, durable=True)
