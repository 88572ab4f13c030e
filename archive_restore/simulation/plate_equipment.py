"""Rulers, colour charts, labels, tabs and captions of many makes.

Each is drawn at twice its size, lying level, and given as float32 RGBA with alpha from 0 to 255.
"""

from __future__ import annotations

import cv2
import numpy as np

from archive_restore.simulation.plate_surfaces import (
    CAPTION_LETTERS,
    FONTS,
    any_colour,
    brown,
    grain,
    grey,
    inked,
    log_uniform,
    paper_colour,
    pick,
    words,
    write_line,
)

HUES = np.array(  # of a printer's colour control patches
    [
        (40, 30, 110),
        (0, 140, 210),
        (0, 140, 70),
        (245, 225, 30),
        (205, 25, 35),
        (205, 20, 115),
        (245, 245, 245),
        (60, 40, 40),
        (25, 25, 25),
    ],
    np.float32,
)


def _halved(face: np.ndarray, alpha: np.ndarray | float = 255) -> np.ndarray:
    height, width = face.shape[:2]
    rgba = np.empty((height, width, 4), np.float32)
    rgba[..., :3] = face
    rgba[..., 3] = alpha
    return cv2.resize(rgba, (max(width // 2, 2), max(height // 2, 2)), interpolation=cv2.INTER_AREA)


def _ink_for(rng: np.random.Generator, colour: np.ndarray) -> np.ndarray:
    return grey(rng, 0, 70) if colour.mean() > rng.uniform(80, 140) else grey(rng, colour.mean() + 50, 270)


def _body_colour(rng: np.random.Generator) -> np.ndarray:
    offered = [paper_colour(rng), grey(rng, 5, 50), grey(rng, 50, 200), brown(rng), any_colour(rng)]
    return offered[rng.choice(len(offered), p=[0.32, 0.3, 0.24, 0.07, 0.07])]


def _ticks(rng: np.random.Generator, ink: np.ndarray) -> None:
    height, width = ink.shape
    step_px = rng.uniform(2.2, 8)
    reach = rng.uniform(0.12, 0.3) * height
    for number, x in enumerate(np.arange(step_px, width - step_px, step_px).astype(int).tolist()):
        ink[: int(reach * (1 + 0.7 * (number % 5 == 0))) + 1, x : x + 1 + int(step_px > 5)] = 255
    if rng.random() < 0.35:
        ink |= ink[::-1].copy()
    if rng.random() < 0.75:
        for number, x in enumerate(np.arange(step_px, width, 10 * step_px).astype(int).tolist()):
            cv2.putText(ink, str(number), (x, int(0.75 * height)), 0, min(height, 36) / 90, 255, 1, cv2.LINE_AA)


def _ruler_face(rng: np.random.Generator, height: int, width: int) -> np.ndarray:
    colour = _body_colour(rng)
    ink = np.zeros((height, width), np.uint8)
    if rng.random() < 0.7:
        _ticks(rng, ink)
    else:  # a scale bar in blocks
        blocks = np.arange(width) * int(rng.integers(4, 13)) // width % 2 * 255
        ink[: int(height * rng.choice([0.35, 0.5, 1]))] = blocks
        if rng.random() < 0.5:
            ink[height // 2 :] = 255 - blocks
    if rng.random() < 0.5:
        box = (int(rng.uniform(0.05, 0.4) * width), int(0.88 * height), width // 2, max(int(0.33 * height), 3))
        write_line(rng, ink, box, by_hand=False)
    return inked(np.full((height, width, 3), colour), ink, _ink_for(rng, colour))


def draw_ruler(rng: np.random.Generator, length_px: float) -> np.ndarray:
    height = int(np.clip(2 * length_px / log_uniform(rng, 3.5, 16), 8, 70))
    return _halved(_ruler_face(rng, height, int(2 * length_px)))


def _patch_colours(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    match pick(rng, printers=4 * (rows <= 2), greys=4 * (rows <= 2), assorted=3):
        case "printers":
            hues = HUES if rng.random() < 0.6 else rng.permutation(HUES)
            full = np.resize(hues, (columns, 3)) + rng.normal(0, 10, (columns, 3))
            return np.stack([0.45 * full + 0.55 * rng.uniform(190, 250), full][-rows:])
        case "greys":
            ramp = np.resize(np.linspace(rng.uniform(150, 255), rng.uniform(0, 70), rng.integers(4, 14)), columns)
            if rng.random() < 0.4:
                ramp = np.maximum(ramp.max() - rng.exponential(45, columns), 15)
            return np.stack([ramp, ramp[::-1]][:rows])[..., None].repeat(3, 2)
    colours = rng.uniform(15, 245, (rows, columns, 3))
    if rows > 1:
        colours[-1] = np.linspace(245, 30, columns)[:, None]
    return colours


def _patches(rng: np.random.Generator, rows: int, height: int, width: int, body: np.ndarray) -> np.ndarray:
    columns = int(np.clip(width / height * rows * rng.uniform(0.7, 1.5), 4, 26))
    colours = np.clip(_patch_colours(rng, rows, columns), 0, 255).astype(np.float32)
    face = cv2.resize(colours, (width, height), interpolation=cv2.INTER_NEAREST)
    gap = rng.choice([0, 0.05, rng.uniform(0.08, 0.25)])  # as a share of a patch
    face[np.arange(height) * rows / height % 1 < gap] = body
    face[:, np.arange(width) * columns / width % 1 < gap] = body
    return face


def draw_chart(rng: np.random.Generator, length_px: float) -> np.ndarray:
    rows = int(rng.choice([1, 2, 4], p=[0.5, 0.35, 0.15]))
    width = int(2 * length_px)
    height = int(np.clip(width * rows / rng.uniform(6, 14), 8, 110))
    body = _body_colour(rng) if rng.random() < 0.5 else grey(rng, 10, 70)
    face = _patches(rng, rows, height, width, body)
    if rows < 4 and rng.random() < 0.55:
        face = np.vstack([_ruler_face(rng, max(int(height * rng.uniform(0.4, 0.9)), 6), width), face])
    if rng.random() < 0.6:
        top, bottom = (rng.uniform(0.03, 0.45, 2) * height / rows).astype(int) + 1
        left, right = (rng.uniform(0.03, 1.3, 2) * height / rows).astype(int) + 1
        face = cv2.copyMakeBorder(face, top, bottom, left, right, cv2.BORDER_CONSTANT, value=body.tolist())
    return _halved(face)


def draw_label(rng: np.random.Generator, length_px: float) -> np.ndarray:
    """Unlike the writing on a piece, its few lines keep clear of its edges."""
    width = int(2 * length_px)
    height = max(int(width / log_uniform(rng, 1.1, 3.5)), 12)
    offered = [paper_colour(rng), grey(rng, 225, 260), brown(rng) + 30, _body_colour(rng)]
    colour = offered[rng.choice(len(offered), p=[0.45, 0.25, 0.2, 0.1])]
    ink = np.zeros((height, width), np.uint8)
    lines = int(rng.integers(1, min(height // 12, 5) + 1))
    pitch = 0.8 * height / lines
    by_hand = rng.random() < 0.45
    margin = int(width * rng.uniform(0.06, 0.16))
    for line in range(lines):
        left = margin + int(rng.random() ** 3 * width / 5)
        span = int((width - left - margin) * rng.uniform(0.55, 1))
        letter_px = max(int(min(pitch * rng.uniform(0.4, 0.7), width / 6)), 4)
        write_line(rng, ink, (left, int(0.1 * height + (line + 0.5) * pitch + letter_px / 2), span, letter_px), by_hand)
    ink[:, -margin:] = 0
    if rng.random() < 0.12:  # a bar code
        ink[height // 6 : height // 2, margin:-margin] = 255 * rng.integers(2, size=width - 2 * margin)
    if rng.random() < 0.15:
        cv2.rectangle(ink, (2, 2), (width - 3, height - 3), 255, 1)
    card = colour + rng.uniform(0, 4) * grain(rng, height, width, 30, 30)
    return _halved(inked(card, ink * np.float32(rng.uniform(0.45, 1)), _ink_for(rng, colour)))


def draw_tab(rng: np.random.Generator, length_px: float, width_px: float) -> np.ndarray:
    """Tissue or tape, which the backing shows through."""
    height = max(int(2 * width_px), 6)
    width = max(int(2 * length_px), 6)
    fibres = grain(rng, height, width, 3, 1.5) * rng.uniform(0.03, 0.25) + 0.08 * grain(rng, height, width, 12, 12)
    alpha = 255 * rng.uniform(0.12, 0.5) * np.clip(1 + fibres[..., 0], 0, 2)
    colour = paper_colour(rng) if rng.random() < 0.8 else brown(rng) + 30
    return _halved(np.full((height, width, 3), colour), alpha)


def draw_caption(rng: np.random.Generator, letter_px: float, backing: np.ndarray) -> np.ndarray:
    height = int(2 * letter_px)
    count = int(rng.integers(2, 9))
    ink = np.zeros((int(1.5 * height) + 2, count * height + 4), np.uint8)
    if rng.random() < 0.25:
        write_line(rng, ink, (2, int(1.2 * height), count * height, height), by_hand=True)
    else:
        stroke_px = 1 + int(height * rng.uniform(0, 0.15))
        text = words(rng, count, CAPTION_LETTERS)
        font = int(rng.integers(FONTS))
        cv2.putText(ink, text, (2, int(1.2 * height)), font, height / 22, 255, stroke_px, cv2.LINE_AA)
    left, top, width, height = cv2.boundingRect(ink)
    ink = ink[top : top + height + 1, left : left + width + 1]
    return _halved(np.full((*ink.shape, 3), _ink_for(rng, backing)), ink)
