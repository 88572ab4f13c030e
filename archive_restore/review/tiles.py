"""What the page draws: canvases that it fetches by the tile, with the outlines and seams that go over them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import cachetools
import cv2
import numpy as np
from scipy.spatial import cKDTree

from archive_restore.archive.archive import digest
from archive_restore.export.canvas import Canvas, encoded, fitted, fragment_pixels
from archive_restore.geometry.curves import as_xy, unit
from archive_restore.geometry.poses import Pose, compose, invert
from archive_restore.results.result import Assembly, Result
from archive_restore.review.view import GoneError, Json, View

TILE_PX, THUMBNAIL_PX, PIECE_PX = 512, 360, 4096
SCENES_KEPT, PICTURES_KEPT_BYTES = 48, 2**27
SEAM_REACH = 0.05  # of a piece's side, beyond the narrowest gap: outlines this near are drawn as a seam
APART = 0.16  # of a piece's side

Tile = Callable[[int, int, int], np.ndarray]  # shrink, column and row -> RGBA
Kind = Literal["close", "apart", "context"]


@dataclass(frozen=True)
class _Scene:
    tile: Tile
    described: Json


def _points(curve: np.ndarray) -> list[list[float]]:
    return as_xy(curve).round(1).tolist()


def _side_px(outline: np.ndarray) -> float:
    """Of a square piece of this area; for a strip, four times its width."""
    area = cv2.contourArea(as_xy(outline).astype(np.float32))
    return float(min(area**0.5, 8 * area / np.abs(outline - np.roll(outline, 1)).sum()))


def _seam(one: np.ndarray, other: np.ndarray) -> list[np.ndarray]:
    """Runs of points midway between two outlines, where they are near."""
    dense = np.interp(np.arange(0, len(other), 0.25), np.arange(len(other)), other, period=len(other))
    gaps, nearest = cKDTree(as_xy(dense)).query(as_xy(one))
    near = np.flatnonzero(gaps <= gaps.min() + SEAM_REACH * min(_side_px(one), _side_px(other)) + 1)
    return np.split((one[near] + dense[nearest[near]]) / 2, np.flatnonzero(np.diff(near) > 2) + 1)


def _tiles(canvas: Canvas) -> Tile:
    return lambda shrink, column, row: canvas.render(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX, shrink)


def _pose_of(result: Result, member: int) -> Pose:
    """Its mask -> its assembly's reference pixels."""
    placed = result.placed[member]
    return placed["rotation"] * placed["scale"], placed["translation"]


class Scenes:
    """A scene's key names all that it shows, so a browser may keep its tiles for good."""

    def __init__(self) -> None:
        self._scenes: cachetools.LRUCache[str, _Scene] = cachetools.LRUCache(SCENES_KEPT)
        self._pictures: cachetools.LRUCache[object, bytes] = cachetools.LRUCache(PICTURES_KEPT_BYTES, len)
        self._lock = threading.Lock()

    def _scene(self, key: str, build: Callable[[], tuple[Tile, Json]]) -> Json:
        with self._lock:
            scene = self._scenes.get(key)
        if not scene:
            tile, described = build()
            with self._lock:
                scene = self._scenes[key] = _Scene(tile, described | {"key": key, "tile": TILE_PX})
        return scene.described

    def _picture(self, key: object, draw: Callable[[], bytes]) -> bytes:
        with self._lock:
            picture = self._pictures.get(key)
        if picture is None:
            picture = draw()
            with self._lock:
                self._pictures[key] = picture
        return picture

    def tile(self, key: str, level: int, column: int, row: int) -> bytes:
        with self._lock:
            if not (scene := self._scenes.get(key)):
                raise GoneError("this view is out of date")
        return encoded(scene.tile(2**level, column, row), ".png")

    def thumbnail(self, result: Result, assembly: Assembly) -> bytes:
        key = assembly.name, result.version(assembly)
        return self._picture(key, lambda: encoded(result.canvas(assembly).overview(THUMBNAIL_PX), ".webp"))

    def piece(self, result: Result, member: int) -> tuple[np.ndarray, bytes]:
        """Its pixels as they lie on its scan, and those as a PNG of bounded size."""
        ((_, rgba),) = fragment_pixels(result.inventory.reader(), result.numbers[[member]])
        return rgba, encoded(fitted(cv2.cvtColor(rgba, cv2.COLOR_mRGBA2RGBA), PIECE_PX), ".png")

    def assembly(self, view: View, assembly: Assembly) -> Json:
        result, members = view.result, assembly.members.tolist()

        def build() -> tuple[Tile, Json]:
            canvas, (rotations, translations), (_, a, b) = result.canvas(assembly), result.poses(assembly), result.joins
            outlines, seams = dict(zip(members, canvas.outlines, strict=True)), []
            for row in result.joins_of(assembly):
                runs = _seam(outlines[a[row]], outlines[b[row]])
                seams.append(view.row(row) | {"runs": [_points(run) for run in runs]})
            pieces = [
                view.piece(member)
                | {"outline": _points(outlines[member]), "pose": [rotation, translation + canvas.offset]}
                for member, rotation, translation in zip(
                    members, rotations.tolist(), translations.tolist(), strict=True
                )
            ]
            size = {"width": canvas.width, "height": canvas.height, "dpi": result.dpi(assembly)}
            return _tiles(canvas), size | {"pieces": pieces, "seams": seams, "other_side": assembly.other_side}

        ruled = result.answers[result.joins_of(assembly)]
        return view.heading(assembly) | self._scene(digest(assembly.name, result.version(assembly), ruled), build)

    def seam(self, view: View, a: int, b: int, pose: list[complex] | None, kind: Kind) -> Json:
        """Two pieces in a pose of `b`'s mask on `a`'s, with a point of their seam on `b`; or else as they lie."""
        result, together = view.result, view.assembly_of[a] == view.assembly_of[b]
        if not pose and not together:
            raise GoneError("this candidate has no pose: it is from an earlier release, and `run` will find it again")
        own_a, own_b = _pose_of(result, a), _pose_of(result, b)
        move = compose(own_a, compose((pose[0], pose[1]), invert(own_b))) if pose else (1 + 0j, 0j)
        fixed, moving = np.array([a]), np.array([b])
        if kind == "context":
            fixed, moving = (np.flatnonzero(view.assembly_of == view.assembly_of[end]) for end in (a, b))
            fixed, moving = (fixed[fixed != b], np.array([b])) if together else (fixed, moving)
        members, moved = np.r_[fixed, moving], np.arange(len(fixed) + len(moving)) >= len(fixed)
        placed, assembly = result.placed[members], result.assembly_of(a)
        rotations, translations, finest = (
            placed["rotation"] * placed["scale"],
            placed["translation"],
            placed["scale"].min(),
        )
        rotations[moved], translations[moved] = compose(move, (rotations[moved], translations[moved]))

        def build() -> tuple[Tile, Json]:
            parts = result.inventory.reader(), result.numbers[members], rotations / finest, translations / finest
            canvas, (i, j) = (
                Canvas(*parts, assembly.material == "strips"),
                (members.tolist().index(end) for end in (a, b)),
            )
            seam, side_px = np.concatenate(_seam(canvas.outlines[i], canvas.outlines[j])), _side_px(canvas.outlines[j])
            spot = (rotations[j] * pose[2] + translations[j]) / finest + canvas.offset if pose else seam.mean()
            focus = seam[np.abs(seam - spot).argmin()]
            span_px = 2 * side_px if canvas.laid else max(2.6 * np.abs(seam - focus).max(), side_px)
            if kind == "apart":
                away = unit(np.array(canvas.outlines[j].mean() - canvas.outlines[i].mean()))
                away = 1j ** np.rint(np.angle(away) / np.pi * 2) / 2 if canvas.laid else away
                before, canvas = canvas, Canvas(*parts, bool(canvas.laid), moved * away * APART * side_px)
                focus += (canvas.translations - before.translations).mean()
            size = {"width": canvas.width, "height": canvas.height}
            dpi = result.metadata["materials"][assembly.material]["dpi"] / finest
            shown = {"focus": focus, "span": span_px, "outlines": [_points(canvas.outlines[k]) for k in (i, j)]}
            return _tiles(canvas), size | shown | {"dpi": float(dpi)}

        return self._scene(digest(kind, result.ids[members], rotations, translations, repr(pose)), build)

    def plate(self, view: View, member: int) -> Json:
        """The whole scan that a piece was cut from, with the outline of every piece on it."""
        from archive_restore.readers.decode import decode

        result, inventory = view.result, view.result.inventory
        scan, place = result.sightings(member)[0]

        def build() -> tuple[Tile, Json]:
            pixels, rows = (
                decode(inventory.content(scan.content, "files")).pixels,
                inventory.stored["content"] == np.uint64(scan.content),
            )
            known = np.flatnonzero(rows)[np.isin(inventory.stored["id"][rows], result.ids)]
            members, origins = (
                np.searchsorted(result.ids, inventory.stored["id"][known]),
                inventory.stored["origin"][known],
            )
            canvas = Canvas(inventory.reader(), result.numbers[members], np.ones(len(known), complex), origins, False)

            def tile(shrink: int, column: int, row: int) -> np.ndarray:
                span, rgba = TILE_PX * shrink, np.zeros((TILE_PX, TILE_PX, 4), np.uint8)
                if (part := pixels[row * span : (row + 1) * span, column * span : (column + 1) * span]).size:
                    height, width = (-(-side // shrink) for side in part.shape[:2])
                    rgba[:height, :width, 3] = 255
                    rgba[:height, :width, : part.shape[2]] = cv2.resize(
                        part, (width, height), interpolation=cv2.INTER_AREA
                    )
                return rgba

            outlines = [_points(outline - canvas.offset) for outline in canvas.outlines]
            size = {"width": pixels.shape[1], "height": len(pixels), "dpi": float(inventory.dpi[place])}
            return tile, size | {"file": scan.file, "ids": result.ids[members].tolist(), "outlines": outlines}

        scene = dict(self._scene(digest("plate", scan.content, scan.file, result.metadata["run"]), build))
        members = np.searchsorted(result.ids, np.array(scene.pop("ids"), np.uint64))
        return scene | {
            "pieces": [view.piece(m) | {"outline": o} for m, o in zip(members, scene.pop("outlines"), strict=True)]
        }
