"""Writes one assembly's masters to disk, at full resolution, from one drawing of its canvas."""

from __future__ import annotations

import re
import shutil
import struct
import zipfile
from functools import cached_property
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

import numpy as np
import pyvips

from archive_restore.export.canvas import Canvas
from archive_restore.export.iiif import write_iiif
from archive_restore.export.image_files import png
from archive_restore.export.master_orders import MasterOrder
from archive_restore.export.solids import MM_PER_INCH
from archive_restore.materials.registry import material_named
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.settings import Format

BLOCK_PX = 2048
TIFF_TILE_PX = 512
BIGTIFF_FROM_BYTES = 0.9 * 2**32  # of pixels; a plain TIFF holds 4 GB in all
TIFF_NO_UNIT = 1
ORA_THUMBNAIL_PX = 256  # the most that the format allows
_NOT_IN_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")  # but possible in a file's name


class MasterFiles:
    def __init__(self, reader: FragmentReader, order: MasterOrder, scratch: Path) -> None:
        drawing = order.drawing
        drawer = material_named(drawing.material).drawer
        self._canvas = Canvas(reader, drawing.numbers, drawing.poses.rotations, drawing.poses.translations, drawer)
        self._order = order
        self._scratch = scratch

    def write(self, kind: Format, path: Path, url: str) -> None:
        match kind:
            case "tiff":
                self._write_tiff(path)
            case "ora":
                self._write_layers(path)
            case "iiif":
                shape = self._canvas.height, self._canvas.width, 4
                write_iiif(self._order, self._canvas, np.memmap(self._raw_file, mode="r", shape=shape), path, url)
            case "pdf":
                from archive_restore.export.pdf_record import write_record  # its libraries are slow to load

                write_record(self._order, self._canvas, path)

    @cached_property
    def _raw_file(self) -> Path:
        """The canvas as bare RGBA, drawn a block at a time. Clear rows are left as holes in the file."""
        canvas = self._canvas
        path = self._scratch / "pixels"
        with path.open("wb") as raw:
            raw.truncate(4 * canvas.width * canvas.height)
            for top in range(0, canvas.height, BLOCK_PX):
                for left in range(0, canvas.width, BLOCK_PX):
                    width = min(BLOCK_PX, canvas.width - left)
                    height = min(BLOCK_PX, canvas.height - top)
                    block = canvas.render(left, top, width, height)
                    for row in np.flatnonzero(block[..., 3].any(1)).tolist():
                        raw.seek(4 * ((top + row) * canvas.width + left))
                        raw.write(block[row].data)
        return path

    def _image(self) -> pyvips.Image:
        """libvips writes a resolution into every file. Where none is known, the writers below take it out again."""
        canvas = self._canvas
        image = pyvips.Image.rawload(str(self._raw_file), canvas.width, canvas.height, 4, interpretation="srgb")
        px_per_mm = (self._order.dpi or 1) / MM_PER_INCH
        return image.copy(xres=px_per_mm, yres=px_per_mm)

    def _write_tiff(self, path: Path) -> None:
        image = self._image()
        image.tiffsave(
            str(path),
            profile="srgb",
            bigtiff=4 * image.width * image.height > BIGTIFF_FROM_BYTES,
            compression="deflate",
            tile=True,
            tile_width=TIFF_TILE_PX,
            tile_height=TIFF_TILE_PX,
            resunit="inch",
        )
        if not self._order.dpi:
            _remove_tiff_unit(path)

    def _write_layers(self, path: Path) -> None:
        """OpenRaster, which GIMP and Krita open."""
        canvas = self._canvas
        root = ElementTree.Element("image", w=str(canvas.width), h=str(canvas.height), version="0.0.5")
        if self._order.dpi:
            root.attrib |= dict.fromkeys(("xres", "yres"), str(round(self._order.dpi)))
        stack = ElementTree.SubElement(root, "stack")
        with zipfile.ZipFile(path, "w") as ora:
            ora.writestr("mimetype", "image/openraster")
            for place, label in enumerate(self._order.labels):
                box = canvas.box_of(place)
                source = f"data/{place}.png"
                ora.writestr(source, png(canvas.render(*box, only=place)))
                name = _NOT_IN_XML.sub("\ufffd", label)
                ElementTree.SubElement(stack, "layer", name=name, src=source, x=str(box.left), y=str(box.top))
            ora.writestr("stack.xml", ElementTree.tostring(root, "utf-8", xml_declaration=True))
            ora.writestr("Thumbnails/thumbnail.png", png(canvas.overview(ORA_THUMBNAIL_PX)))
            self._add_merged_image(ora)

    def _add_merged_image(self, ora: zipfile.ZipFile) -> None:
        merged = self._scratch / "merged.png"
        self._image().pngsave(str(merged), compression=1, keep="none")
        entry = zipfile.ZipInfo.from_file(merged, "mergedimage.png")
        with merged.open("rb") as source, ora.open(entry, "w") as target:
            if not self._order.dpi:
                _copy_png_header_without_resolution(source, target)
            shutil.copyfileobj(source, target)
        merged.unlink()


def _remove_tiff_unit(path: Path) -> None:
    """The resolution then says only that pixels are square."""
    import tifffile

    with tifffile.TiffFile(path, mode="r+") as tiff:
        tags = tiff.pages.first.tags
        tags["ResolutionUnit"].overwrite(TIFF_NO_UNIT)
        tags["XResolution"].overwrite((1, 1))
        tags["YResolution"].overwrite((1, 1))


def _copy_png_header_without_resolution(source: IO[bytes], target: IO[bytes]) -> None:
    """Copies the signature and the chunks up to the first of pixels, but for `pHYs`."""
    target.write(source.read(8))
    kind = b""
    while kind != b"IDAT":
        head = source.read(8)
        length, kind = struct.unpack(">I4s", head)
        data_and_crc = source.read(length + 4)
        if kind != b"pHYs":
            target.write(head + data_and_crc)
