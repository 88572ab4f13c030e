"""An archive made ready for work on a few of its fragments in this process: verdicts, suggestions and refitting."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from archive_restore.results.choices import last_choices
from archive_restore.results.inventory import Inventory
from archive_restore.results.run_plan import RunPlan, plan_run
from archive_restore.results.run_state import State, loose_state
from archive_restore.runtime.workers import Workers
from archive_restore.stages.embed import EmbeddedLevel, embedded_levels
from archive_restore.stages.pair_sides import find_reverse_sides


class LoadedArchive:
    """Keeps what does not change from one verdict to the next. Each part is read when it is first needed."""

    def __init__(self, inventory: Inventory, plan: RunPlan) -> None:
        self.inventory = inventory
        self.archive = inventory.archive
        self.plan = plan

    @property
    def is_embedded(self) -> bool:
        """Whether every fragment has been described. Until then, verdicts wait for the run that does it."""
        return all(key in self.archive.entries for level in self.plan.levels for key in level.keys)

    @cached_property
    def areas_px(self) -> np.ndarray:
        """Of each live fragment, in reference pixels."""
        return self.inventory.batches.fragments["area_px"][self.inventory.live] * self.plan.scales**2

    @cached_property
    def loose(self) -> State:
        """Every fragment on its own. It is shared, so change only a `part` of it."""
        with Workers() as workers:
            sides = find_reverse_sides(self.inventory, workers)
        return loose_state(self.inventory, self.plan.scales, sides.others, sides.mirrors)

    @cached_property
    def levels(self) -> list[EmbeddedLevel]:
        return embedded_levels(self.inventory, self.plan)


def load_as_last_run(inventory: Inventory) -> LoadedArchive:
    """With the settings and weights of the last run."""
    settings, models = last_choices(inventory.archive)
    return LoadedArchive(inventory, plan_run(inventory, settings, models))
