"""Kinds of damage that the simulator does not make, so that no training has seen them. They share no code with it."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from common import Bench, main
from timing import report

from archive_restore import api
from archive_restore.settings import SimulationSettings

TEARING_SEED = 77
DAMAGE_SEED = 5
BACK_OF_PAPER = (200, 215, 225)  # OpenCV's colours are blue, green, red
SALT = (235, 238, 235)
BLUE_INK = (140, 40, 30)
BURNING = (1, 0.95, 0.8)  # how much of each colour a flame takes

Harm = Callable[[np.random.Generator, np.ndarray], None]  # it changes a cut-out in place


def _mask(piece: np.ndarray) -> np.ndarray:
    return (piece[..., 3] > 0).astype(np.uint8)


def _noise(rng: np.random.Generator, piece: np.ndarray, sigma_px: float) -> np.ndarray:
    noise = cv2.GaussianBlur(rng.standard_normal(piece.shape[:2]).astype(np.float32), (0, 0), sigma_px)
    return noise / noise.std()


def _depth_px(piece: np.ndarray) -> np.ndarray:
    return cv2.distanceTransform(_mask(piece), cv2.DIST_L2, 5)


def scorch(rng: np.random.Generator, piece: np.ndarray) -> None:
    """The edge is burnt back unevenly, and blackened for some way further in."""
    heat = _noise(rng, piece, 7)
    depth_px = _depth_px(piece) - np.maximum(1 + 1.1 * heat, 0)
    burnt = np.exp(-np.maximum(depth_px, 0) / np.clip(4 + 1.5 * heat, 1, 9))
    piece[..., :3] = piece[..., :3] * (1 - burnt[..., None] * BURNING)
    piece[depth_px <= 0.5] = 0


def gnaw(rng: np.random.Generator, piece: np.ndarray) -> None:
    """Rows of round bites along the edge, and one corner folded over."""
    mask = _mask(piece)
    outline = max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0], key=len)[:, 0]
    for start in range(0, len(outline), 30):
        for bite in range(rng.integers(2, 6) if rng.random() < 0.4 else 0):
            cv2.circle(mask, outline[(start + 5 * bite) % len(outline)].tolist(), int(rng.integers(2, 5)), 0, -1)

    y, x = np.indices(mask.shape)
    angle = rng.uniform(0, 7)
    along_px = x * np.cos(angle) + y * np.sin(angle)
    past_fold_px = along_px - along_px[mask > 0].max() + rng.uniform(6, 16)
    mirrored_x = (x - 2 * past_fold_px * np.cos(angle)).astype(np.float32)
    mirrored_y = (y - 2 * past_fold_px * np.sin(angle)).astype(np.float32)
    flap = cv2.remap(mask * (past_fold_px > 0), mirrored_x, mirrored_y, cv2.INTER_NEAREST) > 0
    piece[flap, :3] = BACK_OF_PAPER
    piece[(mask == 0) | (past_fold_px > 0)] = 0


def soak(rng: np.random.Generator, piece: np.ndarray) -> None:
    """Near the edge the colours have run under a crust of salt, and the paper has crumbled. It is scribbled on too."""
    mask = _mask(piece).astype(np.float32)
    colours = piece[..., :3].astype(np.float32)
    run_px = rng.uniform(2, 4)
    run = (
        cv2.GaussianBlur(colours, (0, 0), run_px) / np.maximum(cv2.GaussianBlur(mask, (0, 0), run_px), 1e-3)[..., None]
    )
    depth_px = _depth_px(piece)
    colours += np.clip(1.4 - depth_px / rng.uniform(6, 14), 0, 1)[..., None] * (run - colours)
    colours[_noise(rng, piece, 1) > 0.5 + depth_px / 6] = SALT
    for _ in range(2):
        scribble = rng.uniform(0, 1, 2) * mask.shape[::-1] + np.cumsum(rng.normal(0, 12, (8, 2)), 0)
        cv2.polylines(colours, [scribble.astype(np.int32)], False, BLUE_INK, 1)
    piece[..., :3] = colours.clip(0, 255)
    piece[(mask == 0) | (cv2.GaussianBlur(mask, (0, 0), 2) <= 0.66)] = 0
    piece[cv2.GaussianBlur(_mask(piece).astype(np.float32), (0, 0), 3) < 0.62 + 0.08 * _noise(rng, piece, 2)] = 0


def harmed(bench: Bench, harm: Harm) -> Path:
    """Seven unseen paintings and five photographs, torn cleanly and then harmed piece by piece."""
    pictures = [*bench.pictures("paintings/*0.jpg")[:7], *bench.pictures("photos/*")[-5:]]
    bench.fresh(harm.__name__)
    folder = bench.simulated(harm.__name__, pictures, SimulationSettings(seed=TEARING_SEED))
    rng = np.random.default_rng(DAMAGE_SEED)
    for file in sorted((folder / "scans").iterdir()):
        piece = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
        harm(rng, piece)
        _, regions, statistics, _ = cv2.connectedComponentsWithStats(_mask(piece))
        piece[regions != 1 + statistics[1:, cv2.CC_STAT_AREA].argmax()] = 0  # the crumbs
        cv2.imwrite(str(file), piece)
    return folder


def kinds(bench: Bench) -> None:
    for harm in (scorch, gnaw, soak):
        folder = harmed(bench, harm)
        cost = bench.restore(folder / "scans", archive := bench.fresh("archive"))
        report(
            folder.name,
            **bench.scores(folder),
            stated_false=api.status(archive).expected_false_share,
            seconds=cost.seconds,
        )


if __name__ == "__main__":
    main(__doc__, kinds)
