"""The part of a material that breaks whole pictures into a simulated set."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from archive_restore.settings import SimulationSettings
from archive_restore.simulation.sources import Source


class Simulator(Protocol):
    def check(self, settings: SimulationSettings) -> None:
        """Raises a `SettingsError` for an option that makes no sense for this material."""

    def tolerance(self, settings: SimulationSettings) -> int:
        """How far a right join may be from the true pose: in pixels, or in millimetres for 3D scans."""

    def draw_variation(
        self, rng: np.random.Generator, pictures: Sequence[np.ndarray], number: int, settings: SimulationSettings
    ) -> np.ndarray:
        """The set's picture of this `number`, when it needs more than the `pictures` that were given."""

    def break_picture(
        self, rng: np.random.Generator, name: str, picture: np.ndarray, settings: SimulationSettings
    ) -> Iterator[Source]:
        """The picture in its pieces, and then each foreign piece as a source of its own."""
