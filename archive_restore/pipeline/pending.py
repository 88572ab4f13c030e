"""Does all that is pending in an archive, under the choices that it then remembers."""

from __future__ import annotations

from archive_restore.errors import WeightsError
from archive_restore.pipeline.run import update_result
from archive_restore.results.choices import Choices, last_choices, remember
from archive_restore.results.inventory import Inventory
from archive_restore.results.run_plan import plan_run
from archive_restore.runtime.workers import Workers
from archive_restore.stages.recognise import recognise
from archive_restore.verdicts.current_log import open_verdicts


def run_pending(inventory: Inventory, workers: Workers, choices: Choices, repair: bool = False) -> bool:
    """Returns whether the result had to change. The choices are stored first, so a plain `run` resumes this one."""
    archive = inventory.archive
    before = last_choices(archive)
    remember(archive, choices)
    inventory = recognise(inventory, workers)
    try:
        return update_result(inventory, workers, plan_run(inventory, *choices), open_verdicts(inventory), repair)
    except WeightsError:
        remember(archive, before)
        raise
