"""Corners of plates in endless variety, with what covers each pixel: the segmenter's training data."""

from __future__ import annotations

import string
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from archive_restore.simulation.conditions import draw_condition
from archive_restore.simulation.damage import cut_out, through_jpeg, worn_edge
from archive_restore.simulation.plate_layout import equipment
from archive_restore.simulation.scanner import Scanner, photograph, smooth_field
from archive_restore.simulation.tears import tear
from archive_restore.simulation.variations import draw_picture

SCENE_PX = 288


@dataclass(frozen=True)
class Scene:
    pixels: np.ndarray
    backing: np.ndarray  # as it might be estimated
    cover: np.ndarray


def _like_the_backing(rng: np.random.Generator, picture: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Pale paper for a white backing, or a night scene for a black one."""
    direction = rng.normal(0, 1, 3) * rng.uniform(0.1, 1) + rng.normal()
    ground = np.clip(colour + direction / np.abs(direction).max() * rng.uniform(4, 28), 0, 255)
    gain = rng.uniform(0.05, 0.6) if colour.mean() < 70 else rng.uniform(0.2, 1.2)
    return cv2.transform(picture, np.c_[gain * np.eye(3), ground - gain * np.median(picture[::8, ::8], axis=(0, 1))])


def _paleness(picture: np.ndarray) -> float:
    """Pages are the hardest to cut out, so they come up more often."""
    return float(picture[::32, ::32].mean())


def _pieces(rng: np.random.Generator, pictures: Sequence[np.ndarray], colour: np.ndarray) -> list[np.ndarray]:
    side, condition = np.exp(rng.uniform(np.log(18), np.log(220))), draw_condition(rng, "varied")
    count, damage = int(np.clip(330**2 / side**2, 3, 12)), condition.damage
    if rng.random() < 0.7:  # these would give a faint edge away
        damage = replace(damage, spots=0, fibre_px=0, bevel_px=0, ragged_px=0)
    offered = [pictures[i] for i in rng.integers(len(pictures), size=3).tolist()]
    picture = draw_picture(rng, [max(offered, key=_paleness)] if rng.random() < 0.5 else offered, count * side**2)
    if rng.random() < (0.55 if np.ptp(colour) < 30 else 0.1):
        picture = _like_the_backing(rng, picture, colour)
    polygons, paper = tear(rng, len(picture), picture.shape[1], count, condition.style), np.full(3, 240, np.float32)
    pieces = [
        cut_out(rng, picture, *worn_edge(rng, polygon, damage), damage, paper)[0]
        for polygon in polygons[: max(count * 2 // 3, 2)]
    ]
    for piece in pieces:
        if rng.random() < 0.15:  # a hole
            piece[smooth_field(rng, (7, 7), *piece.shape[:2])[..., 0] > 1.7] = 0
    return pieces


def _scatter(rng: np.random.Generator, things: Sequence[np.ndarray]) -> np.ndarray:
    """Things may run off the scene and lie very close, but never on each other."""
    margin = max((max(thing.shape) for thing in things), default=0)
    layer = np.zeros((SCENE_PX + 2 * margin, SCENE_PX + 2 * margin, 4), np.uint8)
    for thing in things:
        solid = thing[..., 3] > 0
        for y, x in rng.integers(SCENE_PX, size=(12, 2)) + margin - np.array(solid.shape) // 2:
            place = layer[y : y + solid.shape[0], x : x + solid.shape[1]]
            if not (place[..., 3] & thing[..., 3]).any():
                place |= thing
                break
    return layer[margin : margin + SCENE_PX, margin : margin + SCENE_PX]


def _marked(rng: np.random.Generator, colour: np.ndarray, cover: np.ndarray) -> np.ndarray:
    """A backing with what is no piece: grain, stains, panes of glass, tape, ruled lines and writing."""
    cells = [(2, 40), (4, 4), (4, 4, 3), (12, 12), (24, 24, 3), (100, 100)][rng.integers(6)]
    spread = rng.random() ** 2 * (2 + colour.mean() / 40 + np.ptp(colour) / 40) / (len(cells) - 1)
    ground = colour.astype(np.float32) + spread * smooth_field(rng, cells, SCENE_PX, SCENE_PX)
    for _ in range(rng.choice(4, p=[0.7, 0.12, 0.1, 0.08])):
        direction = np.roll([1, rng.normal(0, 0.03)], rng.integers(2))
        across = (np.indices(ground.shape[:2]).T - SCENE_PX / 2) @ direction - rng.uniform(-150, 150)
        if rng.random() < 0.7:
            ground[(across > 0) & (across < rng.choice([10, 20, 400, 400]))] *= rng.uniform(0.8, 1.15)
        if rng.random() < 0.6:
            ground[np.abs(across) < rng.uniform(0.4, 2)] = rng.uniform(0, 255) * rng.uniform(0.7, 1, 3)
    ground = np.clip(ground + 0.5, 0, 255).astype(np.uint8)
    size, ink = np.exp(rng.uniform(-1.4, 0.5)), rng.uniform(0, 90) if colour.mean() > 110 else rng.uniform(60, 255)
    taken = cv2.dilate(cover, np.ones((9, 9), np.uint8))
    for _ in range(rng.choice([0, 3, 10, 30], p=[0.55, 0.2, 0.15, 0.1])):
        text, written = "".join(rng.choice(list(string.printable[:70]), rng.integers(1, 12))), np.zeros_like(cover)
        corner, stroke = rng.integers(-20, SCENE_PX, 2).tolist(), int(1 + 2 * size * rng.random())
        cv2.putText(written, text, corner, int(rng.integers(7)), size, 255, stroke, cv2.LINE_AA)
        if not (written & taken).any():  # ink that reaches a piece's edge is the piece's own
            ground[written > 127] = ink
    return ground


def draw_scene(rng: np.random.Generator, pictures: Sequence[np.ndarray]) -> Scene:
    greys = [rng.uniform(228, 258), rng.uniform(0, 40), rng.uniform(40, 228)]
    kind = rng.choice(4, p=[0.42, 0.25, 0.1, 0.23])
    colour = np.clip(
        greys[kind] + rng.normal(0, 2, 3) * rng.integers(3) if kind < 3 else rng.uniform(0, 255, 3), 0, 255
    )
    things = [thing for _ in range(rng.choice(3, p=[0.04, 0.4, 0.56])) for thing in _pieces(rng, pictures, colour)]
    if rng.random() < 0.25:
        things.append(np.rot90(equipment(rng, int(rng.integers(16, 50)))[rng.integers(3)], int(rng.integers(4))))
    things.sort(key=lambda thing: -thing.size)
    nudge = np.c_[np.eye(2), rng.random(2) * (rng.random() < 0.6)]  # so that edges fall between pixels too
    layer = cv2.warpAffine(_scatter(rng, things), nudge, (SCENE_PX, SCENE_PX), borderMode=cv2.BORDER_REPLICATE)
    scanner = Scanner(
        shadow=rng.uniform(0.03, 0.6) * (rng.random() < 0.75),
        shadow_px=np.exp(rng.uniform(-0.4, 2)),
        shading=0.05 * rng.random(),
        dust=int(rng.integers(15)),
        dust_px=int(rng.integers(4)),
        blur_px=max(rng.uniform(-0.3, 1.1), 0.1),
        noise=4.5 * rng.random() ** 2,
    )
    pixels, light = photograph(rng, layer, _marked(rng, colour, layer[..., 3]), scanner)
    pixels = through_jpeg(pixels[..., ::-1], int(rng.integers(65, 97)))[..., ::-1] if rng.random() < 0.7 else pixels
    error = smooth_field(rng, (3, 3), SCENE_PX, SCENE_PX) + 0.3 * rng.normal(size=3)
    backing = colour * light + error * rng.choice([0.4, 1.2, 4, 10], p=[0.5, 0.25, 0.15, 0.1]) * (
        0.4 + colour.mean() / 200
    )
    return Scene(pixels, np.clip(backing + 0.5, 0, 255).astype(np.uint8), layer[..., 3])
