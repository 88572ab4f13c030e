"""What a conservator takes home of one assembly: a TIFF, a layered file and IIIF tiles, all at full resolution."""

from __future__ import annotations

import json
import math
import tempfile
import zipfile
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyvips

from archive_restore.archive.folders import Folder
from archive_restore.export.canvas import Canvas, encoded
from archive_restore.export.report import write_report
from archive_restore.results.result import Assembly, Result, printable
from archive_restore.runtime.progress import Progress
from archive_restore.settings import Format

BLOCK_PX = 2048
TILE_PX = 512
SUFFIXES = {"tiff": ".tif", "ora": ".ora", "pdf": ".pdf"}


def _streamed(canvas: Canvas, folder: Path, dpi: float) -> pyvips.Image:
    """The canvas as a libvips image, which is drawn a block at a time into a file."""
    with (folder / "pixels").open("wb") as raw:
        raw.truncate(4 * canvas.width * canvas.height)
        for top in range(0, canvas.height, BLOCK_PX):
            for left in range(0, canvas.width, BLOCK_PX):
                block = canvas.render(left, top, min(BLOCK_PX, canvas.width - left), min(BLOCK_PX, canvas.height - top))
                for row in np.flatnonzero(block[..., 3].any(1)).tolist():
                    raw.seek(4 * ((top + row) * canvas.width + left))
                    raw.write(block[row].data)
    image = pyvips.Image.rawload(str(folder / "pixels"), canvas.width, canvas.height, 4, interpretation="srgb")
    return image.copy(xres=(dpi or 72) / 25.4, yres=(dpi or 72) / 25.4)


def _write_tiff(image: pyvips.Image, path: Path) -> None:
    options = {"compression": "deflate", "tile": True, "tile_width": TILE_PX, "tile_height": TILE_PX, "resunit": "inch"}
    image.tiffsave(str(path), profile="srgb", bigtiff=4 * image.width * image.height > 0.9 * 2**32, **options)


def _write_layers(canvas: Canvas, image: pyvips.Image, names: Sequence[str], path: Path) -> None:
    """OpenRaster, which GIMP and Krita open."""
    dpi, size = str(round(image.xres * 25.4)), {"w": str(canvas.width), "h": str(canvas.height)}
    root = ElementTree.Element("image", size, version="0.0.5", xres=dpi, yres=dpi)
    stack = ElementTree.SubElement(root, "stack")
    with zipfile.ZipFile(path, "w") as layers:
        layers.writestr("mimetype", "image/openraster")
        for place, name in enumerate(names):
            (left, top), (right, bottom) = map(int, canvas.boxes[place, :2]), map(math.ceil, canvas.boxes[place, 2:])
            rgba = canvas.render(left, top, right - left, bottom - top, only=place)
            layers.writestr(f"data/{place}.png", encoded(rgba, ".png"))
            ElementTree.SubElement(stack, "layer", name=name, src=f"data/{place}.png", x=str(left), y=str(top))
        layers.writestr("stack.xml", ElementTree.tostring(root, "utf-8", xml_declaration=True))
        layers.writestr("Thumbnails/thumbnail.png", encoded(canvas.overview(256), ".png"))
        image.pngsave(str(merged := path.with_suffix(".png")), compression=1)
        layers.write(merged, "mergedimage.png")
        merged.unlink()


def _manifest(result: Result, assembly: Assembly, canvas: Canvas, url: str, size: tuple[int, int]) -> dict[str, Any]:
    """Values never begin with `<`, so viewers show them as text."""

    def text(*values: str) -> dict[str, list[str]]:
        return {"none": [f"\u200b{value}" if value.startswith("<") else value for value in values]}

    whole = {"id": f"{url}/image/full/{size[0]},{size[1]}/0/default.jpg", "type": "Image", "format": "image/jpeg"}
    whole |= {"width": size[0], "height": size[1]}  # type: ignore[dict-item]
    service = [{"id": f"{url}/image", "type": "ImageService3", "profile": "level0"}]

    def page(name: str, motivation: str, parts: list[tuple[dict[str, Any], str]]) -> list[dict[str, Any]]:
        items = [
            {
                "id": f"{url}/{name}/{k}",
                "type": "Annotation",
                "motivation": motivation,
                "body": body,
                "target": f"{url}/canvas{at}",
            }
            for k, (body, at) in enumerate(parts)
        ]
        return [{"id": f"{url}/{name}", "type": "AnnotationPage", "items": items}]

    pieces = [
        (
            {"type": "TextualBody", "format": "text/plain", "value": result.label(member)},
            f"#xywh={x},{y},{right - x},{bottom - y}",
        )
        for member, (x, y, right, bottom) in zip(assembly.members, canvas.boxes.astype(int).tolist(), strict=True)
    ]
    facts = {"Fragments": [str(len(assembly.members))], "Inventory": result.inventory_numbers(assembly.members)}
    view = {"id": f"{url}/canvas", "type": "Canvas", "width": canvas.width, "height": canvas.height}
    view |= {
        "items": page("painting", "painting", [(whole | {"service": service}, "")]),
        "annotations": page("pieces", "tagging", pieces),
    }
    return {
        "@context": "http://iiif.io/api/presentation/3/context.json",
        "id": f"{url}/manifest.json",
        "type": "Manifest",
        "label": text(f"Assembly {assembly.name}"),
        "metadata": [{"label": {"en": [name]}, "value": text(*values)} for name, values in facts.items() if values],
        "thumbnail": [whole],
        "items": [view],
    }


def _write_iiif(
    result: Result, assembly: Assembly, canvas: Canvas, image: pyvips.Image, folder: Path, url: str
) -> None:
    folder.mkdir(parents=True)
    options = {"layout": "iiif3", "tile_size": TILE_PX, "overlap": 0, "suffix": ".jpg[Q=90]", "skip_blanks": -1}
    image.flatten(background=255).dzsave(str(folder / "image"), id=url, **options)
    (folder / "vips-properties.xml").unlink(missing_ok=True)
    overview = canvas.overview(2 * TILE_PX)
    size, info = overview.shape[1::-1], json.loads((folder / "image/info.json").read_text())
    (whole := folder / f"image/full/{size[0]},{size[1]}/0").mkdir(parents=True, exist_ok=True)
    (whole / "default.jpg").write_bytes(encoded(overview, ".jpg"))
    (folder / "image/info.json").write_text(json.dumps(info | {"sizes": [{"width": size[0], "height": size[1]}]}))
    (folder / "manifest.json").write_text(json.dumps(_manifest(result, assembly, canvas, url, size), indent=1))


def make_masters(
    result: Result, assembly: Assembly, formats: Collection[Format], folder: Path, base_url: str = ""
) -> Iterator[tuple[str, Path]]:
    """Writes files into a scratch folder, and yields each with the name that it has in an export."""
    canvas = result.canvas(assembly)
    image = _streamed(canvas, folder, result.dpi(assembly)) if set(formats) - {"pdf"} else None
    writers: dict[str, Callable[[Path], None]] = {
        "tiff": lambda path: _write_tiff(image, path),
        "ora": lambda path: _write_layers(canvas, image, [printable(result.label(m)) for m in assembly.members], path),
        "pdf": lambda path: write_report(result, assembly, canvas, path),
    }
    for kind in formats:
        if kind == "iiif":
            name = f"iiif/{assembly.name}"
            _write_iiif(result, assembly, canvas, image, folder / name, f"{base_url.rstrip('/')}/{name}")
            yield from ((path.relative_to(folder).as_posix(), path) for path in (folder / name).rglob("*.*"))
        else:
            writers[kind](path := folder / f"{assembly.name}{SUFFIXES[kind]}")
            yield f"{kind}/{path.name}", path


def write_masters(
    result: Result, assemblies: Sequence[Assembly], formats: Collection[Format], out: Folder, base_url: str,
    progress: Progress,
) -> None:  # fmt: skip
    """The driver does this, since the files may be huge and `out` on its own disk."""

    def write(assembly: Assembly) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            for name, path in make_masters(result, assembly, formats, Path(scratch), base_url):
                with path.open("rb") as stream:
                    out.upload(name, stream, durable=False)

    with progress.bar("Writing masters", len(assemblies)) as advance, ThreadPoolExecutor(4) as threads:
        waiting = iter(assemblies)
        while batch := list(islice(waiting, 64)):
            for _ in threads.map(write, batch):
                advance()
