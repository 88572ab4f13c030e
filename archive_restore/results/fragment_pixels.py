"""Cuts stored fragments out of their scans again."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import unpack_mask, unpack_slab
from archive_restore.errors import DamageError

if TYPE_CHECKING:
    from archive_restore.geometry.relief import Slab

BYTES_AT_ONCE = 64 * 2**20  # of scans' files, read ahead

Row = tuple[Segment, int]


def _tables(store: Segments, rows: Sequence[Row], column: str) -> dict[Segment, np.ndarray]:
    segments = list(dict.fromkeys(segment for segment, _ in rows))
    return dict(zip(segments, store.read(segments, column), strict=True))


def read_slabs(store: Segments, rows: Sequence[Row]) -> dict[int, Slab]:
    """Those of `rows` that come from 3D scans, by their place."""
    tables = _tables(store, rows, "fragments")
    places = [place for place, (segment, row) in enumerate(rows) if tables[segment]["slab"][row]]
    packed = store.read_rows([rows[place] for place in places], "slabs")
    return dict(zip(places, map(unpack_slab, packed), strict=True))


def is_damaged(store: Segments, scan_row: Row) -> bool:
    """Whether the stored file of a scan is missing or fails its checksum."""
    store.headers([scan_row[0]])  # damage here is no one scan's, and has a spare
    try:
        store.read_rows([scan_row], "files")
    except DamageError:
        return True
    return False


def damaged_scans(store: Segments, segment: Segment) -> list[int]:
    """Their contents."""
    (contents,) = store.read([segment], "contents")
    return [content for row, content in enumerate(contents["content"].tolist()) if is_damaged(store, (segment, row))]


def cut_fragments(store: Segments, rows: Sequence[Row]) -> Iterator[tuple[int, np.ndarray]]:
    """The RGBA pixels of each row, with its place in `rows`, in whatever order decodes each scan only once."""
    from archive_restore.readers.decode import PictureFile
    from archive_restore.segmentation.cutouts import cut_out
    from archive_restore.segmentation.detections import Cutout

    fragments = _tables(store, rows, "fragments")
    contents = _tables(store, rows, "contents")
    masks = store.read_rows(rows, "masks")
    places_in: dict[Row, dict[int, list[int]]] = defaultdict(dict)  # by the row of a scan's file, and by page
    for place, (segment, row) in enumerate(rows):
        scan_row = int(np.argmax(contents[segment]["content"] == fragments[segment]["content"][row]))
        page = int(fragments[segment]["page"][row])
        places_in[segment, scan_row].setdefault(page, []).append(place)
    files = sorted(places_in)
    largest_bytes = max((segment.size / len(table) for segment, table in contents.items()), default=1)
    step = math.ceil(BYTES_AT_ONCE / largest_bytes)
    for first in range(0, len(files), step):
        some = files[first : first + step]
        for file, data in zip(some, store.read_rows(some, "files"), strict=True):
            picture_file = PictureFile(data.tobytes())
            for page, places in places_in[file].items():
                pixels = picture_file.decode(page).pixels
                for place in places:
                    segment, row = rows[place]
                    origin, fringe_px = fragments[segment][["origin", "fringe_px"]][row].item()
                    cutout = Cutout(unpack_mask(masks[place]), int(origin.real), int(origin.imag), fringe_px)
                    yield place, cut_out(pixels, cutout)
