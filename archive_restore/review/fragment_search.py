"""Finds fragments by what a reviewer types."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from archive_restore.readers.typed_names import plain
from archive_restore.results.inventory import Inventory
from archive_restore.results.output_ids import fragment_name


class FragmentSearch:
    """It depends on the scans alone, so it outlasts the views that verdicts replace."""

    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory

    def matches(self, query: str) -> np.ndarray:
        """For each live fragment, whether its id, scan or inventory number holds the query, in any letter case."""
        wanted = plain(query)
        return np.array([wanted in text for text in self._texts], bool)

    @cached_property
    def _texts(self) -> list[str]:
        texts = []
        for number, fragment_id in enumerate(self._inventory.ids.tolist()):
            scans = " ".join(f"{scan.inventory} {scan.file}" for scan, _ in self._inventory.sightings(number))
            texts.append(plain(f"{fragment_name(fragment_id)} {scans}"))
        return texts
