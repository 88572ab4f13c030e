"""A column as a Zarr 3 array of one uncompressed chunk, which Zarr and xarray read with its types and names."""

from __future__ import annotations

import base64
import json
from typing import Any

import numpy as np

METADATA = "zarr.json"
EMPTY_GROUP = {"zarr_format": 3, "node_type": "group"}


def _scalar_fields(dtype: np.dtype) -> list[tuple[str, str]]:
    """Zarr has no field that is an array, so `free` of five values is `free_0` to `free_4`: the same bytes."""
    fields = []
    for name in dtype.names or ():
        kind = dtype[name].base.name
        fields += [("_".join([name, *map(str, index)]), kind) for index in np.ndindex(dtype[name].shape)]
    return fields


def _record_type(dtype: np.dtype) -> dict[str, Any]:
    """Spelled out here, so that it does not depend on the Zarr that is installed: 3.1 reads no other spelling."""
    return {
        "data_type": {"name": "structured", "configuration": {"fields": _scalar_fields(dtype)}},
        "fill_value": base64.b64encode(bytes(dtype.itemsize)).decode(),
    }


def _metadata(name: str, values: np.ndarray) -> dict[str, Any]:
    import zarr  # only writers pay for the import

    is_records = bool(values.dtype.names)
    buffers: dict[str, Any] = {}
    zarr.create_array(
        zarr.storage.MemoryStore(buffers),
        shape=values.shape,
        dtype="<u8" if is_records else values.dtype,  # any type with a byte order, until it is replaced below
        chunks=tuple(max(side, 1) for side in values.shape),
        compressors=None,
        dimension_names=[f"{name}_{axis}" for axis in range(values.ndim)],  # xarray opens no array without them
    )
    metadata = json.loads(buffers[METADATA].to_bytes())
    return metadata | _record_type(values.dtype) if is_records else metadata


def array_files(name: str, values: np.ndarray) -> dict[str, bytes]:
    """By their paths in the group. An empty array has no chunk."""
    files = {f"{name}/{METADATA}": json.dumps(_metadata(name, values)).encode()}
    if values.size:
        files[f"{name}/c" + "/0" * values.ndim] = raw_bytes(values).tobytes()
    return files


def raw_bytes(values: np.ndarray) -> np.ndarray:
    """Without a copy, where the values lie end to end."""
    return np.ascontiguousarray(values).reshape(-1).view(np.uint8)
