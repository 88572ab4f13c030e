"""Draws the pictures that an output folder lacks, and clears away those that are out of date."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import numpy as np

from archive_restore.archive.folders import Folder
from archive_restore.export.booklet import write_booklet
from archive_restore.results.inventory import FragmentReader
from archive_restore.results.result import Assembly, Result
from archive_restore.runtime.workers import Workers
from archive_restore.stages.read_scans import cut_fragments

# A task decodes each scan that it needs once, so large scans call for large tasks.
PIXELS_PER_TASK = (3_000_000, 80_000_000)
TASKS_WANTED = 16
PLATES_PER_WRITE = 64
THUMBNAIL_PX = 480
_OURS = re.compile(
    r"assemblies/a[0-9a-f]{16}\.png|(thumbnails|sheets)/a[0-9a-f]{16}-[0-9a-f]{8}\.(webp|jpg)|plates/[0-9a-f]{16}\.jpg"
)
Order = tuple[np.ndarray, np.ndarray, np.ndarray, bool]  # fragment numbers, turns, shifts, and whether they are strips


def picture_name(assembly: Assembly) -> str:
    return f"assemblies/{assembly.name}.png"


def thumbnail_name(result: Result, assembly: Assembly) -> str:
    """It names the poses too, and is written after the picture: where it exists, the picture is up to date."""
    return f"thumbnails/{assembly.name}-{result.version(assembly)}.webp"


def _files(result: Result, assembly: Assembly) -> list[str]:
    """A page of strips also has a JPEG, for the PDF."""
    thumbnail = thumbnail_name(result, assembly)
    page = assembly.material == "strips" and len(assembly.members) > 1
    return [picture_name(assembly), *[f"sheets/{thumbnail.split('/')[1].removesuffix('webp')}jpg"] * page, thumbnail]


def plate_name(content: int) -> str:
    return f"plates/{content:016x}.jpg"


def _present(out: Folder, *kinds: str) -> set[str]:
    return {file.name for kind in kinds for file in out.list(kind) if _OURS.fullmatch(file.name)}


def _draw(reader: FragmentReader, orders: Sequence[Order]) -> list[list[bytes]]:
    """For each order, the contents of its `_files`."""
    from archive_restore.export.canvas import encoded, fitted
    from archive_restore.export.compositing import compose_assembly
    from archive_restore.materials.strips.page_layout import lay_strips

    numbers, drawn = np.concatenate([order[0] for order in orders]), []
    pixels = {numbers[place]: rgba for place, rgba in cut_fragments(reader.store, reader.locate(numbers))}
    for members, rotations, translations, strips in orders:
        fragments, poses = [pixels.pop(number) for number in members], list(zip(rotations, translations, strict=True))
        if page := strips and len(members) > 1:
            fragments, poses = lay_strips(fragments, poses)
        rgba = fragments[0] if poses == [(1, 0)] else compose_assembly(fragments, poses)
        sheets = [encoded(rgba, ".jpg")] if page else []
        drawn.append([encoded(rgba, ".png"), *sheets, encoded(fitted(rgba, THUMBNAIL_PX), ".webp")])
    return drawn


def _batches(result: Result, assemblies: Sequence[Assembly]) -> Iterator[list[Assembly]]:
    areas_px = result.inventory.stored["area_px"][result.inventory.live][result.numbers]
    sizes, batch, pixels = [areas_px[assembly.members].sum() for assembly in assemblies], [], 0
    enough = np.clip(sum(sizes) / TASKS_WANTED, *PIXELS_PER_TASK)
    for assembly, size in zip(assemblies, sizes, strict=True):
        batch.append(assembly)
        pixels += size
        if pixels >= enough or assembly is assemblies[-1]:
            yield batch
            batch, pixels = [], 0


def update_pictures(result: Result, workers: Workers, out: Folder, draw: bool) -> tuple[set[str], list[str]]:
    """Returns the names of the assemblies that have a picture in `out`, and those of the PDFs of their pages."""
    present, shown = _present(out, "assemblies", "thumbnails", "sheets"), [a for a in result.assemblies if not a.blank]
    files = {a.name: _files(result, a) for a in shown} if draw or present else {}
    drawn = {name for name, own in files.items() if present.issuperset(own)}
    out.delete(stale := sorted(present - {file for name in drawn for file in files[name]}, reverse=True))
    if missing := [assembly for assembly in shown if draw and assembly.name not in drawn]:
        reader = workers.executor.share(result.inventory.reader())

        def start(batch: list[Assembly]) -> object:
            orders = [(result.numbers[a.members], *result.poses(a), a.material == "strips") for a in batch]
            return workers.executor.submit(_draw, reader, orders)

        for batch, pictures in workers.results("draw", list(_batches(result, missing)), start):
            made = [list(zip(files[a.name], own, strict=True)) for a, own in zip(batch, pictures, strict=True)]
            # The driver writes, since the output folder may be on its own disk only.
            out.write(dict(file for own in made for file in own[:-1]), durable=False)
            out.write(dict(own[-1] for own in made), durable=False)
        drawn = set(files)
    sheets = {files[a.name][1]: result.dpi(a) for a in shown if a.name in drawn and len(files[a.name]) > 2}
    return drawn, write_booklet(out, sheets, bool(stale or missing))


def update_plates(result: Result, out: Folder, draw: bool) -> dict[int, bool]:
    """Copies the previews out of the archive. Returns each plate's content, and whether its preview is in `out`."""
    inventory, present = result.inventory, _present(out, "plates")
    plates = {int(inventory.contents["content"][i]): i for i in np.flatnonzero(inventory.contents["has_preview"])}
    plates = {content: i for content, i in plates.items() if content in inventory.scans_of}
    out.delete(sorted(present - {plate_name(content) for content in plates}))
    missing = [content for content in plates if draw and plate_name(content) not in present]
    for first in range(0, len(missing), PLATES_PER_WRITE):
        part = missing[first : first + PLATES_PER_WRITE]
        rows = [
            (inventory.segments[inventory.content_batches[plates[c]]], inventory.content_rows[plates[c]]) for c in part
        ]
        previews = result.archive.segments.read_rows(rows, "previews")
        out.write({plate_name(c): preview.tobytes() for c, preview in zip(part, previews, strict=True)}, durable=False)
    return {content: draw or plate_name(content) in present for content in plates}
