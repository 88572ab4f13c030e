"""What a worker does to draw assemblies. The driver imports this module without OpenCV."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archive_restore.materials.registry import material_named
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.placed_fragments import PlacedFragments, Poses

if TYPE_CHECKING:
    from archive_restore.export.compositing import Composed

THUMBNAIL_PX = 480


class DrawingOrder(NamedTuple):
    """All that a task needs to know of an assembly."""

    numbers: np.ndarray
    poses: Poses
    material: str
    photographs: np.ndarray  # the content of each fragment's scan, or 0 if that is no photograph
    origins: np.ndarray  # of their masks in their scans


class Drawn(NamedTuple):
    """The contents of an assembly's files."""

    picture: bytes
    thumbnail: bytes
    sheet: bytes | None  # for a page of the booklet


def drawing_order(fragments: PlacedFragments, assembly: Assembly) -> DrawingOrder:
    members = assembly.members
    stored = fragments.stored(members)
    photographs = stored["content"] * fragments.are_photographed(members)
    poses = fragments.poses(members)
    return DrawingOrder(fragments.numbers[members], poses, assembly.material, photographs, stored["origin"])


def compose_orders(reader: FragmentReader, orders: Sequence[DrawingOrder]) -> Iterator[Composed]:
    """Each scan is decoded once, however many of the assemblies it shows."""
    from archive_restore.export.compositing import picture_of

    numbers = np.concatenate([order.numbers for order in orders])
    pixels = {numbers[place]: rgba for place, rgba in reader.pixels(numbers)}
    for order in orders:
        fragments = [pixels.pop(number) for number in order.numbers]
        poses = list(zip(order.poses.rotations, order.poses.translations, strict=True))
        if len(fragments) > 1 and order.photographs.any():
            from archive_restore.photographs.even_light import in_even_light  # scans have no need of SciPy's solvers

            fragments = in_even_light(fragments, poses, order.photographs, order.origins)
        yield picture_of(fragments, poses, material_named(order.material).drawer)


def draw(reader: FragmentReader, orders: Sequence[DrawingOrder]) -> list[Drawn]:
    from archive_restore.export.image_files import fitted, png, webp

    drawn = []
    for order, composed in zip(orders, compose_orders(reader, orders), strict=True):
        is_page = material_named(order.material).drawer.is_page(len(order.numbers))
        thumbnail = webp(fitted(composed.rgba, THUMBNAIL_PX))
        drawn.append(Drawn(png(composed.rgba), thumbnail, _sheet(composed) if is_page else None))
    return drawn


def _sheet(composed: Composed) -> bytes:
    """A JPEG. One that is smaller than its assembly has its zoom as its comment, so that its page keeps its size."""
    from archive_restore.export.image_files import MAX_JPEG_SIDE_PX, fitted, jpeg, with_comment

    rgba, zoom = composed
    longest_px = max(rgba.shape[:2])
    if longest_px > MAX_JPEG_SIDE_PX:
        rgba = fitted(rgba, MAX_JPEG_SIDE_PX)
        zoom *= MAX_JPEG_SIDE_PX / longest_px
    return jpeg(rgba) if zoom == 1 else with_comment(jpeg(rgba), repr(zoom))
