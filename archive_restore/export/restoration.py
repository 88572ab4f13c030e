"""The last finished run, for Python: its tables as DataFrames, and its assemblies as arrays."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.archive.archive import Archive
from archive_restore.errors import ArchiveError
from archive_restore.export.drawing_task import compose_orders, drawing_order
from archive_restore.export.result_tables import Table, Tables
from archive_restore.pipeline.loaded_archive import LoadedArchive, load_as_last_run
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.inventory import Inventory
from archive_restore.results.joins import among
from archive_restore.results.placed_joins import PlacedJoins, piece_pairs
from archive_restore.results.result import Result
from archive_restore.verdicts.current_log import open_verdicts
from archive_restore.verdicts.fragment_names import FragmentNames, names_in

if TYPE_CHECKING:
    import pandas as pd


class Restoration:
    """The archive's result as it was when this was made. It writes nothing and starts no workers."""

    def __init__(self, archive: Archive) -> None:
        self._inventory = Inventory(archive)
        self._result = Result(self._inventory, open_verdicts(self._inventory))

    @property
    def expected_false_share(self) -> float | None:
        """Of the joins that hold the assemblies together. None if the result is from before release 0.3."""
        return self._result.expected_false_share

    def fragments(self) -> pd.DataFrame:
        """As `placements.csv`: a row for each fragment on each scan that shows it."""
        return _data_frame(self._tables.placements())

    def joins(self) -> pd.DataFrame:
        """As `joins.csv`: the joins used, then the candidates that were not."""
        return _data_frame(self._tables.joins())

    def assemblies(self) -> pd.DataFrame:
        """As `assemblies.csv`."""
        return _data_frame(self._tables.assemblies())

    def lineage(self) -> pd.DataFrame:
        """As `lineage.csv`: what each former assembly became."""
        return _data_frame(self._tables.lineage())

    def image(self, assembly: str) -> np.ndarray:
        """(height, width, 4) uint8: the RGBA pixels of `assemblies/ID.png`."""
        order = drawing_order(self._result.fragments, self._result.assemblies.named(assembly))
        (composed,) = compose_orders(self._inventory.reader(), [order])
        return np.ascontiguousarray(composed.rgba)

    def partners(self, fragment: str, count: int = 10) -> pd.DataFrame:
        """A fragment's likeliest partners, in the columns of `joins`, with it as `a`.

        `fragment` is its id, its inventory number, or the file of a scan that shows it alone. It is matched afresh
        against the whole archive as if nothing were joined, so a probability may differ from that in `joins`.
        """
        from archive_restore.pipeline.suggestions import partners_of  # it imports Numba

        result = self._result
        numbers, _ = find_ids(self._inventory.ids, np.array([self._names.find(fragment)], np.uint64))
        rows, a, b = among(partners_of(self._loaded, int(numbers[0])), result.fragments.ids)
        pairs = piece_pairs(result.fragments, a, b)
        made = result.joins.rows["used"]
        rows["used"] = np.isin(pairs, piece_pairs(result.fragments, result.joins.a[made], result.joins.b[made]))
        partners = self._tables.some_joins([PlacedJoins(rows, a, b)])
        return _data_frame(partners).head(count)

    @cached_property
    def _tables(self) -> Tables:
        return Tables(self._result)

    @cached_property
    def _names(self) -> FragmentNames:
        return names_in(self._inventory)

    @cached_property
    def _loaded(self) -> LoadedArchive:
        loaded = load_as_last_run(self._inventory)
        if self._result.fragments.waiting or not loaded.is_embedded:  # a search would have to index them first
            raise ArchiveError(f"{self._inventory.archive.folder.url} has changed since its last run: use `run` first")
        return loaded


def _data_frame(table: Table) -> pd.DataFrame:
    import pandas as pd  # it is slow to import

    values: dict[str, list[object]] = {column.name: [] for column in table.columns}
    for part in table.parts:
        for name, some in part.items():
            values[name].extend(some)
    return pd.DataFrame({column.name: pd.Series(values[column.name], dtype=column.kind) for column in table.columns})
