"""Brings the result into line with new verdicts, and stores the difference as an amendment."""

from __future__ import annotations

import numpy as np

from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.pipeline.loaded_archive import LoadedArchive
from archive_restore.pipeline.solve_again import solve_again
from archive_restore.results.lineage import keep_lineage
from archive_restore.results.stored_result import Draft, last_metadata, last_placements
from archive_restore.verdicts.outstanding import changes_between, outstanding
from archive_restore.verdicts.overturning import constraints_of


def verdicts_are_due(loaded: LoadedArchive, log: VerdictLog) -> bool:
    """Whether there is a result, it lags behind the log, and the fragments are described so that it can catch up."""
    metadata = last_metadata(loaded.archive)
    return bool(metadata) and metadata["verdicts"] < len(log.batches) and loaded.is_embedded


def _catch_up(loaded: LoadedArchive, draft: Draft, log: VerdictLog) -> None:
    """A lock is first tried with everything else left standing. If that fails, its two fragments are pulled loose."""
    standing = log.standing()
    constraints = constraints_of(standing.values(), draft.placed)
    changes = changes_between(log.standing(draft.metadata["verdicts"]), standing, draft.placed)

    due = outstanding(changes, draft.placed, draft.joins, loaded.inventory)
    solve_again(loaded, draft, constraints, np.concatenate([due.given, due.lifted]))

    unmet = outstanding(changes, draft.placed, draft.joins, loaded.inventory).given
    solve_again(loaded, draft, constraints, unmet[unmet["right"]], pull_loose=True)


def apply_verdicts(loaded: LoadedArchive, log: VerdictLog) -> bool:
    """Returns whether it stored an amendment. If another writer comes first, it starts again from their result."""
    amended = False
    while verdicts_are_due(loaded, log):
        draft = Draft(loaded.archive)
        if not loaded.plan.continues(draft.metadata, draft.placed["material"]).all():
            break  # other settings or weights: the next run solves everything again, under the verdicts
        _catch_up(loaded, draft, log)
        keep_lineage(loaded.archive, last_placements(loaded.archive), draft.placed)  # before any assembly's id goes
        amended |= draft.commit(len(log.batches))
    return amended
