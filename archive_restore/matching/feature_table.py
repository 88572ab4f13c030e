"""Features by name: records for the compiled code that measures them, and a table for the trees that read them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from archive_restore.matching.feature_schema import Schema


def record_type(schema: Schema, number: type = np.float32) -> np.dtype:
    """A record with one field for each feature."""
    return np.dtype([(name, number) for name in schema], align=True)


def blank_records(count: int, record: np.dtype) -> np.ndarray:
    """Records of a `record_type` with every feature NaN, which stands for unknown."""
    return np.full(count * len(record.names or ()), np.nan, record[0]).view(record)


@dataclass(frozen=True)
class FeatureTable:
    """A row for each seam. `table["lead"]` is a view of that feature's column."""

    columns: Mapping[str, int]
    values: np.ndarray  # (seams, features) float32, in the order of the schema

    @classmethod
    def blank(cls, count: int, schema: Schema) -> FeatureTable:
        columns = {name: column for column, name in enumerate(schema)}
        return cls(columns, np.full((count, len(schema)), np.nan, np.float32))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[:, self.columns[name]]

    def __setitem__(self, name: str, values: np.ndarray | float) -> None:
        self.values[:, self.columns[name]] = values

    def fill(self, records: np.ndarray, rows: np.ndarray | None = None) -> None:
        """Copies each field of `records`, of a `record_type`, to the feature of that name: in `rows`, or in all."""
        columns = [self.columns[name] for name in records.dtype.names or ()]
        numbers = records.view(records.dtype[0]).reshape(len(records), len(columns))
        if rows is None:
            self.values[:, columns] = numbers
        else:
            self.values[rows[:, None], columns] = numbers

    def records(self, record: np.dtype, rows: np.ndarray) -> np.ndarray:
        """A copy of these rows' features, as records of a `record_type`."""
        columns = [self.columns[name] for name in record.names or ()]
        return np.ascontiguousarray(self.values[rows[:, None], columns]).view(record)[:, 0]

    def select(self, kept: np.ndarray) -> FeatureTable:
        return FeatureTable(self.columns, self.values[kept])

    def followed_by(self, other: FeatureTable) -> FeatureTable:
        return FeatureTable(self.columns, np.concatenate([self.values, other.values]))
