"""An assembly as static files for IIIF viewers: an Image API 3 service of level 0, and a Presentation 3 manifest."""

from __future__ import annotations

import json
import math
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from archive_restore.export.canvas import Canvas
from archive_restore.export.image_files import bgr_on_white, jpeg_of_bgr
from archive_restore.export.master_orders import MasterOrder

Json = dict[str, Any]

TILE_PX = 512
QUALITY = 90
MAX_WHOLE_PX = 8192  # a larger level is served by the tile only, since a browser must hold a whole image in memory
PREVIEW_PX = 1024  # at most, for viewers that take the manifest's image and not its service


class Size(NamedTuple):
    width: int
    height: int

    def shrunk(self, factor: int) -> Size:
        """Rounded up, as the Image API has it."""
        return Size(math.ceil(self.width / factor), math.ceil(self.height / factor))

    def __str__(self) -> str:
        return f"{self.width},{self.height}"


def write_iiif(order: MasterOrder, canvas: Canvas, rgba: np.ndarray, folder: Path, url: str) -> None:
    sizes = write_image_service(rgba, folder / "image", f"{url}/image")
    preview = max(size for size in sizes if max(size) <= PREVIEW_PX)
    (folder / "manifest.json").write_text(json.dumps(_manifest(order, canvas, url, preview), indent=1))


def write_image_service(rgba: np.ndarray, folder: Path, url: str) -> list[Size]:
    """Each level is half the one before, down to one that fits a tile. Returns the sizes that exist as whole images."""
    full = Size(rgba.shape[1], len(rgba))
    factors = [1]
    while max(full.shrunk(factors[-1])) > TILE_PX:
        factors.append(2 * factors[-1])
    sizes = [size for size in map(full.shrunk, reversed(factors)) if max(size) <= MAX_WHOLE_PX]
    level = _on_white(rgba)
    for factor in factors:
        _write_tiles(level, factor, full, folder)
        size = full.shrunk(factor)
        if size in sizes:
            whole = jpeg_of_bgr(level, QUALITY)
            _write_image(folder, "full", size, whole)
            if size == sizes[-1]:
                _write_image(folder, "full", "max", whole)
        level = _halved(level)
    (folder / "info.json").write_text(json.dumps(_info(url, full, factors, sizes)))
    return sizes


def _scratch_pixels(size: Size) -> np.ndarray:
    """BGR, in a temporary file, since a level may not fit in memory."""
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.uint8, "w+", shape=(size.height, size.width, 3))


def _on_white(rgba: np.ndarray) -> np.ndarray:
    bgr = _scratch_pixels(Size(rgba.shape[1], len(rgba)))
    for top in range(0, len(rgba), TILE_PX):
        bgr[top : top + TILE_PX] = bgr_on_white(rgba[top : top + TILE_PX])
    return bgr


def _halved(level: np.ndarray) -> np.ndarray:
    size = Size(level.shape[1], len(level)).shrunk(2)
    half = _scratch_pixels(size)
    for top in range(0, size.height, TILE_PX):
        band = level[2 * top : 2 * (top + TILE_PX)]
        even = cv2.copyMakeBorder(band, 0, len(band) % 2, 0, band.shape[1] % 2, cv2.BORDER_REPLICATE)
        half[top : top + TILE_PX] = cv2.resize(even, (size.width, len(even) // 2), interpolation=cv2.INTER_AREA)
    return half


def _write_tiles(level: np.ndarray, factor: int, full: Size, folder: Path) -> None:
    """A tile's region is in the pixels of the full image."""
    span_px = factor * TILE_PX
    for top in range(0, len(level), TILE_PX):
        for left in range(0, level.shape[1], TILE_PX):
            tile = level[top : top + TILE_PX, left : left + TILE_PX]
            covered = Size(min(span_px, full.width - factor * left), min(span_px, full.height - factor * top))
            region = f"{factor * left},{factor * top},{covered}"
            _write_image(folder, region, Size(tile.shape[1], len(tile)), jpeg_of_bgr(tile, QUALITY))


def _image_path(region: str, size: Size | str) -> str:
    return f"{region}/{size}/0/default.jpg"


def _write_image(folder: Path, region: str, size: Size | str, jpeg: bytes) -> None:
    path = folder / _image_path(region, size)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(jpeg)


def _info(url: str, full: Size, factors: list[int], sizes: list[Size]) -> Json:
    info = {
        "@context": "http://iiif.io/api/image/3/context.json",
        "id": url,
        "type": "ImageService3",
        "protocol": "http://iiif.io/api/image",
        "profile": "level0",
        **full._asdict(),
        "sizes": [size._asdict() for size in sizes],
        "tiles": [{"width": TILE_PX, "scaleFactors": factors}],
    }
    if sizes[-1] != full:  # these say what `max` stands for
        info |= dict.fromkeys(("maxWidth", "maxHeight"), max(sizes[-1]))
    return info


def _text(*values: str) -> Json:
    """Values never begin with `<`, so viewers show them as text."""
    return {"none": [f"\u200b{value}" if value.startswith("<") else value for value in values]}


def _annotation_page(url: str, motivation: str, bodies_and_targets: list[tuple[Json, str]]) -> Json:
    items = [
        {"id": f"{url}/{number}", "type": "Annotation", "motivation": motivation, "body": body, "target": target}
        for number, (body, target) in enumerate(bodies_and_targets)
    ]
    return {"id": url, "type": "AnnotationPage", "items": items}


def _manifest(order: MasterOrder, canvas: Canvas, url: str, preview_size: Size) -> Json:
    canvas_url = f"{url}/canvas"
    preview = {
        "id": f"{url}/image/{_image_path('full', preview_size)}",
        "type": "Image",
        "format": "image/jpeg",
        **preview_size._asdict(),
    }
    painting = preview | {"service": [{"id": f"{url}/image", "type": "ImageService3", "profile": "level0"}]}
    tags = []
    for place, label in enumerate(order.labels):
        body = {"type": "TextualBody", "format": "text/plain", "value": label}
        tags.append((body, f"{canvas_url}#xywh={','.join(map(str, canvas.box_of(place)))}"))
    metadata = {"Fragments": [str(len(order.labels))], "Inventory": order.inventory_numbers}
    view = {
        "id": canvas_url,
        "type": "Canvas",
        "width": canvas.width,
        "height": canvas.height,
        "items": [_annotation_page(f"{url}/painting", "painting", [(painting, canvas_url)])],
        "annotations": [_annotation_page(f"{url}/pieces", "tagging", tags)],
    }
    return {
        "@context": "http://iiif.io/api/presentation/3/context.json",
        "id": f"{url}/manifest.json",
        "type": "Manifest",
        "label": _text(f"Assembly {order.name}"),
        "metadata": [{"label": {"en": [name]}, "value": _text(*values)} for name, values in metadata.items() if values],
        "thumbnail": [preview],
        "items": [view],
    }
