"""Draws what a camera would make of torn pieces and rulers on a table."""

import cv2
import numpy as np

from archive_restore.geometry.perspective import homography_of, projected
from archive_restore.simulation.tears import TearStyle, tear

TABLE_COLOUR = (25, 35, 70)


def torn(page, count, seed):
    """Each piece as RGBA of the page's size, and its centre."""
    height, width = page.shape[:2]
    style = TearStyle(waviness=0.04, roughness_px=1.0, straight_share=0, squareness=1)
    pieces = []
    for polygon in tear(np.random.default_rng(seed), height, width, count, style):
        corners = np.round(16 * np.stack([polygon.real, polygon.imag], axis=1)).astype(np.int32)
        alpha = cv2.fillPoly(np.zeros((height, width), np.uint8), [corners], 255, shift=4)
        pieces.append((np.dstack([page, alpha]), polygon.mean()))
    return pieces


def ruler(px_per_tick, ranks, ticks):
    """RGBA. `ranks` says at every how many ticks they grow longer."""
    fine = 4  # times as large, so that ticks may fall between pixels
    pitch = round(fine * px_per_tick)
    rgba = np.full((12 * pitch, (ticks + 4) * pitch, 4), (235, 230, 210, 255), np.uint8)
    for tick in range(ticks + 1):
        length = round(pitch * (2.5 + 1.2 * sum(tick % every == 0 for every in ranks)))
        left = (tick + 2) * pitch
        rgba[:length, left : left + pitch // 4, :3] = 20
    return cv2.resize(rgba, None, fx=1 / fine, fy=1 / fine, interpolation=cv2.INTER_AREA)


def camera(size, degrees, towards, zoom):
    """The 3 x 3 from a table, whose middle is 0, to a photograph of this width and height. It is a pinhole."""
    focal_px = 0.9 * np.hypot(*size)
    rotation, _ = cv2.Rodrigues(np.radians(degrees) * np.array([np.cos(towards), np.sin(towards), 0]))
    lens = np.array([[focal_px, 0, size[0] / 2], [0, focal_px, size[1] / 2], [0, 0, 1]])
    return lens @ np.c_[rotation[:, :2], [0, 0, focal_px / zoom]]


def photograph(things, size, seen_by):
    """RGB, and each thing's 3 x 3 into it. A thing is its RGBA, its centre, its place on the table and its angle."""
    picture = np.full((size[1], size[0], 3), TABLE_COLOUR, np.uint8)
    matrices = []
    for rgba, centre, place, angle in things:
        turn = np.exp(1j * angle)
        matrices.append(seen_by @ homography_of(turn, place - turn * centre))
        layer = cv2.warpPerspective(rgba, matrices[-1], size)
        cover = layer[..., 3].astype(np.float32) / 255
        picture = cv2.blendLinear(np.ascontiguousarray(layer[..., :3]), picture, cover, 1 - cover)
    return picture, matrices


def seen_at(matrix, point):
    return complex(projected(matrix, np.array(point)))
