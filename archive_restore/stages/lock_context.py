"""What making locks needs to know of some fragments. Each task is told only its own `part`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.joins import renumbered
from archive_restore.results.run_plan import WorkingScale
from archive_restore.results.run_state import State
from archive_restore.settings import AssemblySettings
from archive_restore.stages.embed import EmbeddedLevel


class DescribedAt(NamedTuple):
    """What locking needs to know of a pyramid level."""

    reader: FragmentReader
    scale: WorkingScale
    described: np.ndarray

    def part(self, numbers: np.ndarray) -> DescribedAt:
        return DescribedAt(self.reader.part(numbers), self.scale, self.described[numbers])


@dataclass(frozen=True)
class LockContext:
    scans: FragmentReader
    levels: Sequence[DescribedAt]
    state: State
    constraints: np.ndarray
    settings: AssemblySettings

    def part(self, numbers: np.ndarray) -> LockContext:
        """For these sorted fragments alone, numbered afresh."""
        return replace(
            self,
            scans=self.scans.part(numbers),
            levels=[level.part(numbers) for level in self.levels],
            state=self.state.part(numbers),
            constraints=renumbered(self.constraints, numbers),
        )


def described_at(levels: Sequence[EmbeddedLevel]) -> list[DescribedAt]:
    return [DescribedAt(embedded.reader, embedded.level.scale, embedded.described) for embedded in levels]
