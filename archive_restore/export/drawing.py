"""Draws the assemblies that an output folder lacks, and clears away those that are gone."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.archive.folders import Folder
from archive_restore.archive.tables import pixels_shape, unpack_pixels
from archive_restore.export.result import Assembly, Result
from archive_restore.pipeline.inventory import Shelf
from archive_restore.runtime.workers import Workers

PIXELS_PER_TASK = 4_000_000
_OURS = re.compile(r"assemblies/a[0-9a-f]{16}\.png|thumbnails/a[0-9a-f]{16}-[0-9a-f]{8}\.webp")


def picture_name(assembly: Assembly) -> str:
    return f"assemblies/{assembly.name}.png"


def thumbnail_name(result: Result, assembly: Assembly) -> str:
    """It names the poses too, and is written after the picture: where it exists, the picture is up to date."""
    placed = result.placed[assembly.members]
    return f"thumbnails/{assembly.name}-{digest(placed['turn'], placed['shift'], result.facts['zoom'])[:8]}.webp"


def _draw(shelf: Shelf, zoom: float, assemblies: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[tuple[bytes, bytes]]:
    from archive_restore.export.pictures import compose_assembly, encode_picture

    packed, drawn = iter(shelf.read("pixels", np.concatenate([numbers for numbers, _ in assemblies]))), []
    for numbers, placed in assemblies:
        rows, poses = [next(packed) for _ in numbers], list(zip(placed["turn"], placed["shift"] / zoom, strict=True))
        fragments = map(unpack_pixels, rows)
        whole = len(rows) == 1 and poses[0] == (1, 0)
        drawn.append(encode_picture(next(fragments) if whole else compose_assembly(fragments, [*map(pixels_shape, rows)], poses, zoom)))
    return drawn


def _batches(result: Result, assemblies: Sequence[Assembly]) -> Iterator[list[Assembly]]:
    areas_px = result.inventory.stored["area_px"][result.inventory.live][result.numbers]
    batch, pixels = [], 0
    for assembly in assemblies:
        batch.append(assembly)
        pixels += areas_px[assembly.members].sum()
        if pixels >= PIXELS_PER_TASK or assembly is assemblies[-1]:
            yield batch
            batch, pixels = [], 0


def update_pictures(result: Result, workers: Workers, out: Folder, draw: bool) -> set[str]:
    """Returns the names of the assemblies that have a picture in `out`."""
    present = {file.name for kind in ("assemblies", "thumbnails") for file in out.list(kind) if _OURS.fullmatch(file.name)}
    files = {a.name: (picture_name(a), thumbnail_name(result, a)) for a in result.assemblies}
    drawn = {name for name, pair in files.items() if present.issuperset(pair)}
    out.delete(sorted(present - {file for name in drawn for file in files[name]}, reverse=True))
    if not draw or len(drawn) == len(files):
        return drawn
    shelf = workers.ray.share(result.inventory.shelf())

    def start(batch: list[Assembly]) -> object:
        parts = [(result.numbers[assembly.members], result.placed[assembly.members]) for assembly in batch]
        return workers.ray.submit(_draw, shelf, result.facts["zoom"], parts)

    missing = [assembly for assembly in result.assemblies if assembly.name not in drawn]
    for batch, pictures in workers.results("Drawing", list(_batches(result, missing)), start):
        for kind in range(2):  # the driver writes, since the output folder may be on its own disk only
            out.write({files[a.name][kind]: pair[kind] for a, pair in zip(batch, pictures, strict=True)}, durable=False)
    return set(files)
