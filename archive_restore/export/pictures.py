"""Draws the pictures that an output folder lacks, and clears away those that are out of date."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from archive_restore.export.drawing_task import Drawn, draw, drawing_order
from archive_restore.export.failures import TASK_RETRIES, Failures
from archive_restore.export.output_folder import OutputFolder
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import Result
from archive_restore.runtime.workers import Workers

# A task decodes each scan that it needs once, so large scans call for large tasks.
PIXELS_PER_TASK = (3_000_000, 80_000_000)
TASKS_WANTED = 16
PLATES_PER_WRITE = 64
_PICTURES = re.compile(r"(assemblies|thumbnails|sheets)/a[0-9a-f-]+\.\w+")
_PLATES = re.compile(r"plates/.+")


class PictureFiles(NamedTuple):
    picture: str
    # It names the poses too, and is written last: where it exists, the picture is up to date.
    thumbnail: str
    sheet: str  # the JPEG that its page of the booklet is bound from; empty if it is no page

    @property
    def names(self) -> list[str]:
        return [name for name in self if name]

    def moved(self, where: Mapping[str, str]) -> PictureFiles:
        return PictureFiles(where[self.picture], where[self.thumbnail], where.get(self.sheet, ""))


def _picture_name(assembly: Assembly) -> str:
    return f"assemblies/{assembly.name}.png"


def _wanted_files(result: Result, assembly: Assembly) -> PictureFiles:
    versioned = f"{assembly.name}-{result.fragments.version(assembly.members)}"
    sheet = f"sheets/{versioned}.jpg" if assembly.drawer.is_page(len(assembly.members)) else ""
    return PictureFiles(_picture_name(assembly), f"thumbnails/{versioned}.webp", sheet)


def update_pictures(
    result: Result, workers: Workers, out: OutputFolder, draw_missing: bool, failures: Failures
) -> dict[str, PictureFiles]:
    """Returns the files of each assembly that has a picture in `out`, by its name."""
    held = out.holdings(_PICTURES)
    if not held and not draw_missing:
        return {}
    shown = [assembly for assembly in result.assemblies if not assembly.blank]
    wanted = {assembly.name: _wanted_files(result, assembly) for assembly in shown}
    current = {name: files.moved(held) for name, files in wanted.items() if all(file in held for file in files.names)}
    out.clear(_PICTURES, keep={file for files in current.values() for file in files.names})
    missing = [assembly for assembly in shown if assembly.name not in current]
    if draw_missing and missing:
        for drawn in _draw_in_batches(result, workers, missing, failures):
            current |= _write(out, wanted, drawn)
    return current


def _draw_in_batches(
    result: Result, workers: Workers, assemblies: Sequence[Assembly], failures: Failures
) -> Iterator[dict[str, Drawn]]:
    """Yields what each task has drawn, by the assembly's name."""
    executor = workers.executor
    reader = executor.share(result.inventory.reader())

    def start(batch: Sequence[Assembly]) -> Any:
        orders = [drawing_order(result.fragments, assembly) for assembly in batch]
        return executor.submit(draw, reader, orders, retries=TASK_RETRIES)

    def redo(batch: Sequence[Assembly]) -> list[Drawn]:
        return executor.result(start(batch))

    for batch, future in workers.finished("draw", _batches(result, assemblies), start):
        outcomes = failures.outcomes(batch, partial(executor.result, future), redo, _picture_name)
        yield {assembly.name: drawn for assembly, drawn in outcomes}


def _batches(result: Result, assemblies: Sequence[Assembly]) -> list[list[Assembly]]:
    fragment_areas_px = result.inventory.batches.fragments["area_px"][result.fragments.stored_rows]
    areas_px = [fragment_areas_px[assembly.members].sum() for assembly in assemblies]
    enough_px = np.clip(sum(areas_px) / TASKS_WANTED, *PIXELS_PER_TASK)
    batches: list[list[Assembly]] = [[]]
    filled_px = 0
    for assembly, area_px in zip(assemblies, areas_px, strict=True):
        if filled_px >= enough_px:
            batches.append([])
            filled_px = 0
        batches[-1].append(assembly)
        filled_px += area_px
    return batches


def _write(
    out: OutputFolder, wanted: Mapping[str, PictureFiles], drawn: Mapping[str, Drawn]
) -> dict[str, PictureFiles]:
    """The driver writes, since the output folder may be on its own disk only."""
    pictures = {wanted[name].picture: contents.picture for name, contents in drawn.items()}
    sheets = {wanted[name].sheet: contents.sheet for name, contents in drawn.items() if contents.sheet}
    thumbnails = {wanted[name].thumbnail: contents.thumbnail for name, contents in drawn.items()}
    where = out.write(pictures | sheets)
    where |= out.write(thumbnails)
    return {name: wanted[name].moved(where) for name in drawn}


def _plate_name(content: int) -> str:
    return f"plates/{content:016x}.jpg"


def update_plates(inventory: Inventory, out: OutputFolder, copy_missing: bool, failures: Failures) -> dict[int, str]:
    """Copies the previews out of the archive. Returns each plate's file by its content; empty if it is not in `out`."""
    with_preview = np.flatnonzero(inventory.batches.contents["has_preview"])
    contents = inventory.batches.contents["content"][with_preview].tolist()
    row_of = {
        content: row for content, row in zip(contents, with_preview, strict=True) if content in inventory.scans_of
    }

    def read_previews(plates: Sequence[int]) -> list[np.ndarray]:
        rows = [row_of[content] for content in plates]
        places = [
            (inventory.batches.segments[inventory.batches.content_batches[row]], inventory.batches.content_rows[row])
            for row in rows
        ]
        return inventory.archive.segments.read_rows(places, "previews")

    where = out.holdings(_PLATES)
    out.clear(_PLATES, keep={where.get(_plate_name(content), "") for content in row_of})
    missing = [content for content in row_of if copy_missing and _plate_name(content) not in where]
    for first in range(0, len(missing), PLATES_PER_WRITE):
        batch = missing[first : first + PLATES_PER_WRITE]
        previews = failures.outcomes(batch, partial(read_previews, batch), read_previews, _plate_name)
        where |= out.write({_plate_name(content): preview.tobytes() for content, preview in previews})
    return {content: where.get(_plate_name(content), "") for content in row_of}
