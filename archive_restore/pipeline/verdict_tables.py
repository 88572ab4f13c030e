"""What is done with a table of verdicts: it is stored and applied, or it is added to those in force for a refit."""

from __future__ import annotations

import os
from dataclasses import dataclass

import numpy as np

from archive_restore.archive.locations import Location
from archive_restore.pipeline.apply_verdicts import apply_verdicts
from archive_restore.pipeline.loaded_archive import LoadedArchive, load_as_last_run
from archive_restore.readers.verdict_table import read_verdicts
from archive_restore.results.inventory import Inventory
from archive_restore.results.output_ids import fragment_name
from archive_restore.results.result import Result
from archive_restore.results.stored_result import last_metadata
from archive_restore.stages.scan_listing import read_table_file
from archive_restore.verdicts.current_log import open_verdicts
from archive_restore.verdicts.fragment_names import names_in
from archive_restore.verdicts.overturning import constraints_of
from archive_restore.verdicts.resolve import as_verdicts, record, resolve_rows, without_history


@dataclass(frozen=True)
class Judged:
    stored: int
    repeated: int  # rows that said what was stored already
    applied: bool  # False if they wait for the next `run`
    unmet: list[tuple[str, str]]  # pairs whose verdict the result goes against


def store_table(inventory: Inventory, table: Location, who: str) -> Judged:
    archive = inventory.archive
    rows = read_verdicts(os.fspath(table), read_table_file(table))
    log = open_verdicts(inventory)
    ever_ruled_on = {end for batch in log.batches for verdict in batch for end in (verdict.a, verdict.b)}
    names = names_in(inventory, ever_ruled_on)
    stored = record(log, names, without_history(names, resolve_rows(names, rows), log), who)
    with archive.job():
        apply_verdicts(load_as_last_run(inventory), log)
        applied = last_metadata(archive).get("verdicts", -1) >= len(log.batches)
        unmet = Result(inventory, log).verdicts.unmet() if applied else []
        pairs = [(fragment_name(verdict.a), fragment_name(verdict.b)) for verdict in unmet]
    return Judged(len(stored), len(rows) - len(stored), applied, pairs)


def known_joins(loaded: LoadedArchive, table: Location | None) -> np.ndarray:
    """The verdicts in force and those of a table, which is not stored, as constraints."""
    known = open_verdicts(loaded.inventory).standing()
    if table:
        names = names_in(loaded.inventory)
        rows = read_verdicts(os.fspath(table), read_table_file(table), known_joins=True)
        added = as_verdicts(names, resolve_rows(names, rows), known, "")
        known |= {(verdict.a, verdict.b): verdict for verdict in added if verdict.verdict != "undo"}
    return constraints_of(known.values(), loaded.loose.placed)
