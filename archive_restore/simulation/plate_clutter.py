"""What shows on a plate and is neither piece nor equipment: mounts, frames, glass, glare and the camera's faults."""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.simulation.damage import through_jpeg, to_bytes
from archive_restore.simulation.plate_surfaces import (
    Pictures,
    any_colour,
    backing_colour,
    brown,
    draw_backing,
    grain,
    grey,
    log_uniform,
    pick,
)
from archive_restore.simulation.plate_table import VIEW_PX, Table

_ROWS, _COLUMNS = np.indices((VIEW_PX, VIEW_PX), np.float32)


def _tint(table: Table, mask: np.ndarray, colour: np.ndarray, opacity: float = 1) -> None:
    """`mask` is from 0 to 255."""
    share = mask * np.float32(opacity / 255)
    table.picture = cv2.blendLinear(table.picture, np.full_like(table.picture, colour), 1 - share, share)


def _box(rng: np.random.Generator, most_margin: float, degrees: float) -> np.ndarray:
    """The corners of a rectangle that takes up most of the plate. Some of its sides may lie beyond the plate's."""
    left, top, right, bottom = VIEW_PX * np.where(rng.random(4) < 0.7, most_margin * rng.random(4) ** 1.5, -0.3)
    centre = ((VIEW_PX + left - right) / 2, (VIEW_PX + top - bottom) / 2)
    return cv2.boxPoints((centre, (VIEW_PX - left - right, VIEW_PX - top - bottom), degrees)).astype(np.int32)


def _outside(corners: np.ndarray) -> np.ndarray:
    return cv2.fillPoly(np.full((VIEW_PX, VIEW_PX), 255, np.uint8), [corners], 0, cv2.LINE_AA)


def add_surround(rng: np.random.Generator, pictures: Pictures, table: Table) -> np.ndarray:
    """The backing becomes a card, a mount or a tray, on a second backing. Returns where that one shows."""
    outside = _outside(_box(rng, rng.choice([0.07, 0.25]), rng.normal(0, 1.2)))
    if rng.random() < 0.45:  # a scanner's lid
        second = np.full_like(table.picture, grey(rng, 240, 275))
    else:
        second = draw_backing(rng, pictures, VIEW_PX, backing_colour(rng))
    shadow = cv2.GaussianBlur(255 - outside, (0, 0), table.shadow.blur_px) * np.float32(table.shadow.depth / 255)
    share = outside * np.float32(1 / 255)
    table.picture = cv2.blendLinear(table.picture, second * (1 - shadow[..., None]), 1 - share, share)
    return outside > 127


def add_frame(rng: np.random.Generator, table: Table) -> None:
    """A pane of glass or a sleeve, with its edges, and the tape or the wood that binds it."""
    degrees = rng.normal(0, 0.8)
    corners = _box(rng, 0.22, degrees)
    table.picture *= 1 + np.float32(rng.uniform(-0.15, 0.04) / 255) * (255 - _outside(corners))[..., None]
    for _ in range(rng.integers(1, 4)):
        band = np.zeros((VIEW_PX, VIEW_PX), np.uint8)
        width_px = int(rng.choice([1, 1, 2, int(rng.integers(3, 16))]))
        for start, end in zip(corners.tolist(), np.roll(corners, 1, 0).tolist(), strict=True):
            if rng.random() < 0.75:
                cv2.line(band, start, end, 255, width_px, cv2.LINE_AA)
        colour = [grey(rng, 0, 255), grey(rng, 0, 90), brown(rng), any_colour(rng)][rng.integers(4)]
        opacity = min(rng.uniform(0.1, 1.4), 1)
        streaks = np.clip(1 + rng.uniform(0, 0.2) * grain(rng, VIEW_PX, VIEW_PX, 4, 4)[..., 0], 0, 1)
        _tint(table, band * streaks, colour, opacity)
        if opacity > 0.5:
            table.taken |= band > 127
        corners = corners + rng.integers(-9, 10, 2) if rng.random() < 0.6 else _box(rng, 0.15, degrees)


def add_blank_corners(rng: np.random.Generator, table: Table) -> None:
    """As a picture has that was turned in an editor."""
    size = (VIEW_PX * rng.uniform(0.8, 1.2, 2)).tolist()
    corners = cv2.boxPoints(((VIEW_PX / 2, VIEW_PX / 2), size, rng.uniform(0, 90))).astype(np.int32)
    outside = _outside(corners)
    _tint(table, outside, np.full(3, rng.choice([0, 0, 255]), np.float32))
    table.kinds[outside > 127] = 0
    table.numbers[outside > 127] = 0


def add_marks(rng: np.random.Generator, table: Table) -> None:
    """Dust, staples and scratches, or stains and patches of glue."""
    marks = np.zeros((VIEW_PX, VIEW_PX), np.uint8)
    if rng.random() < 0.6:
        for start in rng.integers(VIEW_PX, size=(rng.integers(1, 25), 2)):
            end = start + rng.normal(0, rng.choice([0.5, 0.5, 7]), 2).astype(int)
            cv2.line(marks, start.tolist(), end.tolist(), int(rng.integers(60, 256)), 1, cv2.LINE_AA)
        _tint(table, marks, grey(rng, 0, 255))
        return
    field = grain(rng, VIEW_PX, VIEW_PX, log_uniform(rng, 25, 300), log_uniform(rng, 20, 70))[..., 0]
    field += rng.uniform(0, 0.3) * grain(rng, VIEW_PX, VIEW_PX, 2, 2)[..., 0]
    _tint(table, 255 * np.clip((field - 1.1) * rng.uniform(0.7, 3), 0, 1), brown(rng), rng.uniform(0.05, 0.35))


def add_glare(rng: np.random.Generator, table: Table) -> None:
    """A lamp in the glass, or the creases of a sleeve."""
    glare = np.zeros((VIEW_PX, VIEW_PX), np.uint8)
    for centre in rng.integers(VIEW_PX, size=(rng.integers(1, 4), 2)):
        if rng.random() < 0.5:
            axes = rng.integers(2, 28, 2).tolist()
            cv2.ellipse(glare, centre.tolist(), axes, rng.uniform(0, 180), 0, 360, 255, cv2.FILLED)
            glare = cv2.GaussianBlur(glare, (0, 0), rng.uniform(2, 7))
            continue
        way = rng.normal(0, 9, 2)
        for start in centre + rng.normal(0, 10, (rng.integers(3, 12), 2)):
            end = start + way + rng.normal(0, 2, 2)
            cv2.line(glare, start.astype(int).tolist(), end.astype(int).tolist(), 220, 1, cv2.LINE_AA)
    _tint(table, glare, np.full(3, 255, np.float32), rng.uniform(0.25, 0.95))


def _light(rng: np.random.Generator) -> np.ndarray:
    """A scanner's is even. A camera's falls off towards the corners, and its user may cast a shadow."""
    if rng.random() < 0.6:
        return 1 + 0.015 * rng.random() * grain(rng, VIEW_PX, VIEW_PX, 200, 200)[..., 0]
    x, y = (VIEW_PX * rng.uniform(0.3, 0.7, 2)).tolist()
    squared_reach = ((_COLUMNS - x) ** 2 + (_ROWS - y) ** 2) / VIEW_PX**2
    light = rng.uniform(0.8, 1.1) * np.exp(-squared_reach * 3 * rng.random() ** 2)
    if rng.random() < 0.2:
        shade = np.clip(grain(rng, VIEW_PX, VIEW_PX, 130, 130)[..., 0] * rng.uniform(1, 5) - 1, 0, 1)
        light *= 1 - rng.uniform(0.1, 0.45) * shade
    return light


def photographed(rng: np.random.Generator, picture: np.ndarray) -> np.ndarray:
    picture = picture * cv2.merge([_light(rng).astype(np.float32)] * 3)
    match pick(rng, plain=70, cast=16, monochrome=14):
        case "cast":
            picture = cv2.transform(picture, np.diag(rng.uniform(0.82, 1.08, 3)))
        case "monochrome":  # or infrared
            exposure = rng.uniform(0.45, 1) if np.median(picture[::16, ::16]) < 60 else 1
            picture = cv2.transform(picture, np.tile(exposure * rng.dirichlet([3, 2, 1]), (3, 1)))
    if rng.random() < 0.35:
        picture = cv2.GaussianBlur(picture, (0, 0), rng.uniform(0.4, 0.9))
    if rng.random() < 0.5:
        picture += cv2.merge([rng.standard_normal(picture.shape[:2], np.float32) * (3 * rng.random() ** 2)] * 3)
    pixels = to_bytes(picture)
    return through_jpeg(pixels, int(rng.integers(60, 97))) if rng.random() < 0.3 else pixels
