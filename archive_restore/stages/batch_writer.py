"""Builds a segment of scans: their records, their own files, and each fragment as a mask on one of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from archive_restore.archive.scan_records import Scan, pack_scans
from archive_restore.archive.segment_files import Column
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import (
    CONTENT,
    FRAGMENT,
    SIGNATURE_WIDTH,
    Standing,
    pack_json,
    pack_mask,
    pack_slab,
    unpack_json,
)
from archive_restore.models.weights import Weights
from archive_restore.readers.file_names import solid_kind
from archive_restore.segmentation.detections import Cutout, PlateNetworks

if TYPE_CHECKING:
    from archive_restore.geometry.relief import Slab
    from archive_restore.readers.decode import Decoded
    from archive_restore.segmentation.slab_sheets import Sheet

# Ragged columns. For a 3D scan, `files` holds the picture of its fronts, and `solids` the file.
ROW_FOR_EACH_SCAN = ("files", "previews", "mask_files", "solids", "textures")
ROW_FOR_EACH_FRAGMENT = ("masks", "hulls", "slabs")
_ONLY_IF_USED = ("mask_files", "solids", "textures")
NO_ROWS = [np.empty(0, np.uint8)]  # a ragged column cannot be empty


class ScanFiles(NamedTuple):
    data: bytes
    companion: bytes | None  # its mask file, a 3D scan's texture, or the packed files that one refers to


def fronts_of_solid(scan: Scan, files: ScanFiles) -> tuple[bytes, Sheet]:
    """A PNG of the painted faces in a 3D scan, and all else that is known of them."""
    import pyvips

    from archive_restore.geometry.relief import PX_PER_MM
    from archive_restore.readers.mesh_formats import load_solid
    from archive_restore.readers.meshes import mm_per_unit
    from archive_restore.segmentation.slab_sheets import find_sheet

    solid = load_solid(files.data, solid_kind(scan.file), files.companion)
    sheet = find_sheet(solid, mm_per_unit(solid, scan.units))
    picture = pyvips.Image.new_from_array(sheet.picture, interpretation="srgb").copy(xres=PX_PER_MM, yres=PX_PER_MM)
    return picture.pngsave_buffer(compression=1), sheet


def _cover(weights: Weights, pixels: np.ndarray, backing: np.ndarray) -> np.ndarray:
    from archive_restore.models.segmenter import load_segmenter  # cut-outs need no torch

    return load_segmenter(weights).cover(pixels, backing)


def _survey(weights: Weights, view: np.ndarray) -> np.ndarray:
    from archive_restore.models.surveyor import load_surveyor

    return load_surveyor(weights).survey(view)


def networks_of(weights: Weights) -> PlateNetworks:
    """Each is loaded when it is first used."""
    return PlateNetworks(partial(_cover, weights), partial(_survey, weights))


def _standing(cutout: Cutout) -> Standing:
    if cutout.is_doubtful:
        return Standing.DOUBTFUL
    return Standing.FOUND if cutout.fringe_px else Standing.GIVEN


class _Fragment(NamedTuple):
    record: tuple[Any, ...]  # of `FRAGMENT`
    signature: np.ndarray
    rows: dict[str, np.ndarray]


def _fragment(
    content: int, page: int, decoded: Decoded, cutout: Cutout, slab: Slab | None, standing: Standing
) -> _Fragment:
    from archive_restore.geometry.curves import diameter
    from archive_restore.matching.same_piece import signature
    from archive_restore.segmentation.cutouts import id_of, measure

    pixels = decoded.pixels
    origin = complex(cutout.left, cutout.top)
    centre, area_px, hull = measure(cutout)
    height, width = cutout.alpha.shape
    colours = pixels[cutout.top : cutout.top + height, cutout.left : cutout.left + width]
    fields = {
        "id": id_of(pixels, cutout),
        "content": content,
        "origin": origin,
        "centre": origin + centre,
        "area_px": area_px,
        "fringe_px": cutout.fringe_px,
        "length_px": diameter(hull),
        "standing": standing,
        "slab": bool(slab),
        "page": page,
        "dpi": decoded.dpi,
        "stretch": complex(*decoded.stretch),
    }
    rows = {"masks": pack_mask(cutout.alpha), "hulls": hull, "slabs": pack_slab(slab, origin) if slab else NO_ROWS[0]}
    return _Fragment(tuple(fields[name] for name in FRAGMENT.names or ()), signature(colours, cutout.alpha), rows)


class BatchWriter:
    def __init__(self) -> None:
        self._contents: list[tuple[Any, ...]] = []  # of `CONTENT`
        self._notes: list[dict[str, Any]] = []
        self._fragments: list[_Fragment] = []
        self._rows: dict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, scan: Scan, files: ScanFiles, weights: Weights) -> None:
        """Finds a scan's fragments. If that fails, nothing of the scan is kept."""
        from archive_restore.photographs.ruler_reading import NO_RULER, longest_ruler
        from archive_restore.readers.decode import decode
        from archive_restore.segmentation.plate_previews import side_by_side
        from archive_restore.stages.scan_pages import FoundPage, find_on_pages

        sheet = None
        kept = {"files": files.data, "mask_files": files.companion}
        if solid_kind(scan.file):
            fronts, sheet = fronts_of_solid(scan, files)
            kept = {"files": fronts, "solids": files.data, "textures": files.companion}
        fragments = []
        notes = []
        previews = {}
        tags = set()
        ruler = NO_RULER
        data = kept["files"] or b""
        if sheet:
            pages: Iterable[FoundPage] = [FoundPage(1, decode(data), sheet.found)]
        else:
            pages = find_on_pages(data, files.companion, networks_of(weights))
        for page, decoded, found in pages:
            notes += [{"content": scan.content, "page": page, **vars(note)} for note in found.notes]
            if found.preview:
                previews[page] = found.preview
            if decoded:
                cuts = zip_longest(found.cutouts, sheet.slabs if sheet else ())
                fragments += [
                    _fragment(scan.content, page, decoded, cutout, slab, _standing(cutout)) for cutout, slab in cuts
                ]
                tags.add(decoded.dpi)
                # A later picture takes the first one's reading away, since one ruler cannot measure them all.
                ruler = longest_ruler(decoded.pixels, found.notes) if page == 1 and not decoded.dpi else NO_RULER
        kept["previews"] = side_by_side(previews)
        self._fragments += fragments
        self._notes += notes
        common_dpi = tags.pop() if len(tags) == 1 else 0
        self._contents.append((scan.content, common_dpi, bool(previews), *ruler))
        self._keep_files(kept)

    def add_recut(
        self, stored: np.void, files: ScanFiles, page: int, decoded: Decoded, cutouts: Sequence[Cutout]
    ) -> None:
        """Further fragments of a stored scan. Its files are stored again, since fragments are cut from their batch.

        `stored` is its row of `CONTENT`.
        """
        content, dpi, _, *ruler = stored.item()
        self._fragments += [_fragment(content, page, decoded, cutout, None, Standing.ADDED) for cutout in cutouts]
        self._contents.append((content, dpi, False, *ruler))
        self._keep_files({"files": files.data, "mask_files": files.companion})

    def _keep_files(self, kept: Mapping[str, bytes | None]) -> None:
        for column in ROW_FOR_EACH_SCAN:
            self._rows[column].append(np.frombuffer(kept.get(column) or b"", np.uint8))

    def columns(self, records: Sequence[Scan]) -> dict[str, Column]:
        signatures = np.array([fragment.signature for fragment in self._fragments], np.float16)
        columns: dict[str, Column] = {
            "scans": pack_scans(records),
            "notes": pack_json(self._notes),
            "contents": np.array(self._contents, CONTENT),
            "fragments": np.array([fragment.record for fragment in self._fragments], FRAGMENT),
            "signatures": signatures.reshape(-1, SIGNATURE_WIDTH),
        }
        for name in ROW_FOR_EACH_SCAN:
            if name not in _ONLY_IF_USED or any(map(len, self._rows[name])):
                columns[name] = self._rows[name] or NO_ROWS
        for name in ROW_FOR_EACH_FRAGMENT:
            columns[name] = [fragment.rows[name] for fragment in self._fragments] or NO_ROWS
        return columns


def batch_without(store: Segments, segment: Segment, left_out: Collection[int]) -> dict[str, Column]:
    """A batch's columns with nothing left of these scans but their records."""
    gone = np.array(list(left_out), np.uint64)
    (contents,), (fragments,), (notes,), (records,) = (
        store.read([segment], name) for name in ("contents", "fragments", "notes", "scans")
    )
    kept_scans = np.flatnonzero(~np.isin(contents["content"], gone))
    kept_fragments = np.flatnonzero(~np.isin(fragments["content"], gone))
    columns: dict[str, Column] = {
        "scans": records,
        "notes": pack_json([note for note in unpack_json(notes) if note["content"] not in left_out]),
        "contents": contents[kept_scans],
        "fragments": fragments[kept_fragments],
    }
    present = store.headers([segment])[0].columns
    if "signatures" in present:
        columns["signatures"] = store.read([segment], "signatures")[0][kept_fragments]
    for names, kept in ((ROW_FOR_EACH_SCAN, kept_scans), (ROW_FOR_EACH_FRAGMENT, kept_fragments)):
        for name in filter(present.__contains__, names):
            columns[name] = store.read_rows([(segment, row) for row in kept.tolist()], name) or NO_ROWS
    return columns
