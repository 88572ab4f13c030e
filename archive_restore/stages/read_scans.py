"""The tasks that decode scans: once to find their fragments, and later to cut those out again."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from archive_restore.archive.folders import Folder, Span
from archive_restore.archive.manifests import manifest_name
from archive_restore.archive.segments import Segment, Segments
from archive_restore.archive.tables import (
    CONTENT,
    FRAGMENT,
    Scan,
    pack_json,
    pack_mask,
    pack_scans,
    pack_slab,
    unpack_mask,
    unpack_slab,
    widened,
)
from archive_restore.errors import ScanError, WeightsError, rejection_cause
from archive_restore.meters import observe
from archive_restore.models.weights import Weights
from archive_restore.readers.file_names import is_camera_raw, solid_kind
from archive_restore.results.inventory import find_ids
from archive_restore.runtime.preflight import unseen

if TYPE_CHECKING:
    from archive_restore.geometry.relief import Slab

MAX_FILE_BYTES = 4 * 2**30
BYTES_AT_ONCE = 64 * 2**20


@dataclass
class Batch:
    """The columns of a segment of scans. The scans' own files are kept, and each fragment is a mask on one."""

    scans: list[Scan] = field(default_factory=list)
    contents: list[tuple[int, float, bool]] = field(default_factory=list)
    files: list[np.ndarray] = field(default_factory=list)
    previews: list[np.ndarray] = field(default_factory=list)
    notes: list[dict[str, Any]] = field(default_factory=list)
    fragments: list[tuple[Any, ...]] = field(default_factory=list)
    masks: list[np.ndarray] = field(default_factory=list)
    hulls: list[np.ndarray] = field(default_factory=list)
    slabs: list[np.ndarray] = field(default_factory=list)
    solids: list[np.ndarray] = field(default_factory=list)  # for a 3D scan, `files` holds the picture of its front
    textures: list[np.ndarray] = field(default_factory=list)

    def write(self, store: Segments) -> Segment:
        nothing = [np.empty(0, np.uint8)]
        tables = {"contents": np.array(self.contents, CONTENT), "fragments": np.array(self.fragments, FRAGMENT)}
        rows = {name: getattr(self, name) or nothing for name in ("files", "previews", "masks", "hulls", "slabs")}
        rows |= {"solids": self.solids, "textures": self.textures} if any(map(len, self.solids)) else {}
        return store.write({"scans": pack_scans(self.scans), "notes": pack_json(self.notes), **tables, **rows})

    def add(
        self, content: int, data: bytes, mask_data: bytes | None, weights: Weights, slab: Slab | None = None
    ) -> None:
        from archive_restore.geometry.curves import diameter
        from archive_restore.readers.decode import decode
        from archive_restore.segmentation import cutouts

        scan = decode(data)
        try:
            mask = None if mask_data is None else decode(mask_data).pixels
        except ScanError as error:
            raise ScanError(f"its mask file: {error}") from error
        found = cutouts.find_cutouts(scan.pixels, mask, partial(_cover, weights))
        if scan.unread_pages:
            found.note_whole(
                f"{scan.unread_pages} more pages in this file, not read: save each on its own", scan.pixels
            )
        self.contents.append((content, scan.dpi, bool(found.preview)))
        self.files.append(np.frombuffer(data if found.cutouts else b"", np.uint8))
        self.previews.append(np.frombuffer(found.preview, np.uint8))
        self.notes += [{"content": content, **vars(note)} for note in found.notes]
        for cutout in found.cutouts:
            origin, (centre, area_px, hull) = complex(cutout.left, cutout.top), cutouts.measure(cutout)
            measures = origin, origin + centre, area_px, cutout.fringe_px, diameter(hull), bool(slab)
            self.fragments.append((cutouts.id_of(scan.pixels, cutout), content, *measures))
            self.slabs.append(pack_slab(slab, origin) if slab else np.empty(0, np.uint8))
            self.masks.append(pack_mask(cutout.alpha))
            self.hulls.append(hull)
        self.solids.append(np.empty(0, np.uint8))
        self.textures.append(np.empty(0, np.uint8))

    def add_solid(self, content: int, scan: Scan, data: bytes, texture: bytes | None, weights: Weights) -> None:
        import pyvips

        from archive_restore.readers.decode import decode
        from archive_restore.readers.meshes import load_solid, mm_per_unit, surface_points
        from archive_restore.segmentation.slabs import PX_PER_MM, find_slab

        solid = load_solid(data, solid_kind(scan.file), decode(texture).pixels if texture else None)
        front, slab = find_slab(*surface_points(solid, mm := mm_per_unit(solid, scan.units)))
        picture = pyvips.Image.new_from_array(front, interpretation="srgb").copy(xres=PX_PER_MM, yres=PX_PER_MM)
        slab = replace(slab, frame=slab.frame @ np.diag([mm, mm, mm, 1]))
        self.add(content, picture.pngsave_buffer(compression=1), None, weights, slab)
        self.solids[-1], self.textures[-1] = np.frombuffer(data, np.uint8), np.frombuffer(texture or b"", np.uint8)


def _cover(weights: Weights, pixels: np.ndarray, backing: np.ndarray) -> np.ndarray:
    from archive_restore.models.segmenter import load_segmenter  # cut-outs need no torch

    return load_segmenter(weights).cover(pixels, backing)


def _refusal(scan: Scan) -> str:
    if is_camera_raw(scan.file):
        return "camera raw files are not supported: convert it to TIFF"
    return f"the file is over the limit of {MAX_FILE_BYTES // 2**30} GB" if scan.size > MAX_FILE_BYTES else ""


def read_batch(
    store: Segments, source: Folder, weights: Weights, known: np.ndarray, scans: Sequence[Scan]
) -> tuple[Segment, set[int]]:
    """`scans` carry the content and withdrawal of their last record. Also returns the contents that it stored."""
    if isinstance(store.folder.read([Span(manifest_name(0))])[0], OSError):
        raise unseen(store.folder.url, "one that joined later")
    names = [name for scan in scans if not _refusal(scan) for name in (scan.file, scan.mask) if name]
    files, batch, stored = (
        dict(zip(names, source.read([Span(name) for name in names]), strict=True)),
        Batch(),
        set[int](),
    )
    for scan in scans:
        try:
            if reason := _refusal(scan):
                raise ScanError(reason)
            parts: list[Any] = [files[name] for name in (scan.file, scan.mask) if name]
            if error := next((part for part in parts if isinstance(part, OSError)), None):
                scan = replace(scan, stamp="")
                raise ScanError(f"it cannot be read: {error.strerror or error}")
            content = int.from_bytes(hashlib.sha256(b"".join([*parts, scan.units.encode()])).digest()[:8])
            scan = replace(scan, content=content, withdrawn=scan.withdrawn and content == scan.content)
            if content not in stored and not find_ids(known, np.array([content], np.uint64))[1][0]:
                add = partial(batch.add_solid, content, scan) if solid_kind(scan.file) else partial(batch.add, content)
                add(parts[0], parts[1] if scan.mask else None, weights)
                stored.add(content)
        except ScanError as refusal:
            scan = replace(scan, reason=str(refusal))
        except (WeightsError, ImportError):
            raise
        except Exception as failure:  # whatever one odd file does to a library, the rest go on
            scan = replace(
                scan, stamp="", reason=f"it could not be processed ({type(failure).__name__}: {failure})".strip()
            )
        batch.scans.append(scan)
        if scan.reason:
            observe("rejections", 1, label=rejection_cause(scan.reason))
    return batch.write(store), stored


def read_slabs(store: Segments, rows: Sequence[tuple[Segment, int]]) -> dict[int, Slab]:
    """Those of `rows` that come from 3D scans, by their place."""
    segments = list(dict.fromkeys(segment for segment, _ in rows))
    tables = {s: widened(t, FRAGMENT) for s, t in zip(segments, store.read(segments, "fragments"), strict=True)}
    places = [place for place, (segment, row) in enumerate(rows) if tables[segment]["slab"][row]]
    return dict(zip(places, map(unpack_slab, store.read_rows([rows[place] for place in places], "slabs")), strict=True))


def cut_fragments(store: Segments, rows: Sequence[tuple[Segment, int]]) -> Iterator[tuple[int, np.ndarray]]:
    """The RGBA pixels of each row, with its place in `rows`, in whatever order decodes each scan only once."""
    from archive_restore.readers.decode import decode
    from archive_restore.segmentation.cutouts import cut_out
    from archive_restore.segmentation.detections import Cutout

    segments = list(dict.fromkeys(segment for segment, _ in rows))
    tables = dict(zip(segments, store.read(segments, "fragments"), strict=True))
    contents = dict(zip(segments, store.read(segments, "contents"), strict=True))
    masks, wanted = store.read_rows(rows, "masks"), defaultdict(list)
    for place, (segment, row) in enumerate(rows):
        wanted[segment, int(np.argmax(contents[segment]["content"] == tables[segment]["content"][row]))].append(place)
    files = sorted(wanted)
    largest = max((segment.size / len(contents[segment]) for segment in segments), default=1)
    step = math.ceil(BYTES_AT_ONCE / largest)
    for first in range(0, len(files), step):
        for file, data in zip(
            files[first : first + step], store.read_rows(files[first : first + step], "files"), strict=True
        ):
            pixels = decode(data.tobytes()).pixels
            for place in wanted[file]:
                origin, fringe_px = tables[file[0]][["origin", "fringe_px"]][rows[place][1]].item()
                yield (
                    place,
                    cut_out(pixels, Cutout(unpack_mask(masks[place]), int(origin.real), int(origin.imag), fringe_px)),
                )
