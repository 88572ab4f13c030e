"""What is done with a table of verdicts: it is stored and applied, or it is added to those in force for a refit."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from archive_restore.archive.locations import Location
from archive_restore.archive.verdict_log import Verdict, in_force
from archive_restore.pipeline.apply_verdicts import apply_verdicts
from archive_restore.pipeline.loaded_archive import LoadedArchive, load_as_last_run
from archive_restore.readers.verdict_table import read_verdicts
from archive_restore.results.inventory import Inventory
from archive_restore.results.output_ids import fragment_name
from archive_restore.results.pair_poses import PairPoses
from archive_restore.results.placed_verdicts import UNMET
from archive_restore.results.result import Result
from archive_restore.results.stored_result import last_metadata
from archive_restore.results.verdicts_in_force import VerdictsInForce, constraints_not_in, with_other_sides
from archive_restore.stages.scan_listing import read_table_file
from archive_restore.verdicts.current_log import open_verdicts
from archive_restore.verdicts.fragment_names import names_in
from archive_restore.verdicts.recording import additions, record
from archive_restore.verdicts.resolve import resolve_rows

NamedPairs = list[tuple[str, str]]


@dataclass(frozen=True)
class Judged:
    stored: int
    repeated: int  # rows that changed nothing
    applied: bool  # False if they wait for the next `run`
    unmet: NamedPairs  # whose verdict the result goes against
    to_place: NamedPairs = field(default_factory=list)  # those of `unmet` that are ruled right, but in no pose
    disputed: NamedPairs = field(default_factory=list)  # on which reviewers disagree
    not_lifted: NamedPairs = field(default_factory=list)  # whose `undo` found only other reviewers' verdicts


def _named_pairs(verdicts: Iterable[Verdict]) -> NamedPairs:
    return list(dict.fromkeys((fragment_name(verdict.a), fragment_name(verdict.b)) for verdict in verdicts))


def store_table(inventory: Inventory, table: Location, who: str) -> Judged:
    archive = inventory.archive
    rows = read_verdicts(os.fspath(table), read_table_file(table))
    log = open_verdicts(inventory)
    ever_ruled_on = {end for verdict in log.history() for end in (verdict.a, verdict.b)}
    names = names_in(inventory, ever_ruled_on)
    added = record(log, names, resolve_rows(names, rows), who)
    with archive.job():
        apply_verdicts(load_as_last_run(inventory), log)
        applied = last_metadata(archive).get("verdicts", -1) >= len(log.batches)
        placed = Result(inventory, log).verdicts.placed if applied else []
    return Judged(
        stored=len(added.verdicts),
        repeated=len(rows) - len(added.verdicts),
        applied=applied,
        unmet=_named_pairs(one.verdict for one in placed if one.state in UNMET),
        to_place=_named_pairs(one.verdict for one in placed if one.state == "needs placing"),
        disputed=_named_pairs(one.verdict for one in placed if one.state == "disputed"),
        not_lifted=_named_pairs(added.not_lifted),
    )


def known_joins(loaded: LoadedArchive, table: Location | None) -> np.ndarray:
    """The verdicts in force and those of a table, which is not stored, as constraints. Disputed ones are left out."""
    history = open_verdicts(loaded.inventory).history()
    if table:
        names = names_in(loaded.inventory)
        rows = read_verdicts(os.fspath(table), read_table_file(table), known_joins=True)
        history += additions(names, resolve_rows(names, rows), history, "").verdicts
    known = VerdictsInForce(in_force(history), PairPoses(loaded.inventory, loaded.loose.placed))
    bans = constraints_not_in(known.binding[~known.binding["right"]], known.stated[known.disputed])
    return np.concatenate([known.binding[known.binding["right"]], with_other_sides(bans, known.poses)])
