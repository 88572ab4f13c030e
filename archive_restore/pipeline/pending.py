"""Does all that is pending in an archive, under the choices that it then remembers."""

from __future__ import annotations

from archive_restore.errors import DamageError, WeightsError
from archive_restore.pipeline.lost_scans import mark_lost_scans, unmark_mended_scans, warn_of_lost_scans
from archive_restore.pipeline.run import update_result
from archive_restore.results.choices import Choices, last_choices, remember
from archive_restore.results.inventory import Inventory
from archive_restore.results.run_plan import plan_run
from archive_restore.runtime.workers import Workers
from archive_restore.stages.recognise import recognise
from archive_restore.verdicts.current_log import open_verdicts


def _run_without_lost_scans(inventory: Inventory, workers: Workers, choices: Choices, repair: bool) -> bool:
    warn_of_lost_scans(inventory)
    plan = plan_run(inventory, *choices)
    try:
        return update_result(inventory, workers, plan, open_verdicts(inventory), repair)
    except DamageError:
        if not mark_lost_scans(inventory, workers, plan):
            raise
    return _run_without_lost_scans(inventory.current(), workers, choices, repair)


def run_pending(inventory: Inventory, workers: Workers, choices: Choices, repair: bool = False) -> bool:
    """Returns whether the result had to change. The choices are stored first, so a plain `run` resumes this one."""
    archive = inventory.archive
    before = last_choices(archive)
    remember(archive, choices)
    inventory = recognise(unmark_mended_scans(inventory), workers)
    try:
        return _run_without_lost_scans(inventory, workers, choices, repair)
    except WeightsError:
        remember(archive, before)
        raise
