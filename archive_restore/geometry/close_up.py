"""A fragment's edge seen more finely than its ribbon shows it: single strokes of ink, and the teeth of the tear."""

from __future__ import annotations

import numpy as np
from numba import njit

from archive_restore.geometry.curves import inward_normals

FINE_ZOOM = 4  # times the working scale, where the scan has that much to show
FINE_PER_POINT = 4  # samples from one point of the outline to the next
FINE_DEPTHS_PX = (0.35, 0.85, 1.5)
EDGE_REACH_PX = 1.0  # the true edge is looked for this far on either side of the outline,
EDGE_SAMPLES = 8  # at this many places
JUT_QUANTUM_PX = EDGE_REACH_PX / 127
DEEP_ROWS = 4  # the ribbon's deepest, which the nodes do not hold

# For each point of an outline. `jut` is how far the true edge lies outside the outline, in `JUT_QUANTUM_PX`.
FINE = np.dtype([("jut", "i1", FINE_PER_POINT), ("grey", "u1", (FINE_PER_POINT, len(FINE_DEPTHS_PX)))])
CLOSE_UP = np.dtype([("fine", FINE), ("deep_colours", "u1", (DEEP_ROWS, 3))])


@njit(cache=True, fastmath=True, inline="always")
def _level(image: np.ndarray, place: complex, channel: int) -> float:
    """A bilinear sample. The image has a clear margin, which stands for all that lies outside it."""
    x = min(max(place.real, 0.0), image.shape[1] - 1.001)
    y = min(max(place.imag, 0.0), image.shape[0] - 1.001)
    column = int(x)
    row = int(y)
    right = x - column
    top = image[row, column, channel] * (1 - right) + image[row, column + 1, channel] * right
    bottom = image[row + 1, column, channel] * (1 - right) + image[row + 1, column + 1, channel] * right
    return top + (y - row) * (bottom - top)


@njit(cache=True, fastmath=True)
def _sample_edge(image: np.ndarray, points: np.ndarray, scale: float, juts: np.ndarray, greys: np.ndarray) -> None:
    """Green stands for grey. The edge lies as far out as the opacity across it adds up to."""
    normals = inward_normals(points, 1) * scale
    spacing_px = 2 * EDGE_REACH_PX / EDGE_SAMPLES
    for point in range(len(points)):
        ahead = (point + 1) % len(points)
        for step in range(FINE_PER_POINT):
            share = step / FINE_PER_POINT
            place = points[point] + share * (points[ahead] - points[point])
            normal = normals[point] + share * (normals[ahead] - normals[point])
            jut_px = -EDGE_REACH_PX
            for across in range(EDGE_SAMPLES):
                depth_px = (across + 0.5) * spacing_px - EDGE_REACH_PX
                jut_px += spacing_px * _level(image, place + depth_px * normal, 3) / 255
            juts[point, step] = round(jut_px / JUT_QUANTUM_PX)
            for row in range(len(FINE_DEPTHS_PX)):
                inside = place + (FINE_DEPTHS_PX[row] - jut_px) * normal
                greys[point, step, row] = min(255 * _level(image, inside, 1) / max(_level(image, inside, 3), 1.0), 255)


def sample_edge(image: np.ndarray, points: np.ndarray, scale: float) -> np.ndarray:
    """Of `FINE`, from a premultiplied image with `scale` pixels to a working one, and the outline in its pixels."""
    juts = np.empty((len(points), *FINE["jut"].shape), np.int8)
    greys = np.empty((len(points), *FINE["grey"].shape), np.uint8)
    _sample_edge(image, points, scale, juts, greys)
    fine = np.empty(len(points), FINE)
    fine["jut"] = juts
    fine["grey"] = greys
    return fine


def pack_close_up(fine: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The bytes with which a fragment's detail begins, from its ribbon's `fine` and `colours`."""
    close_up = np.empty(len(fine), CLOSE_UP)
    close_up["fine"] = fine
    close_up["deep_colours"] = colours[:, -DEEP_ROWS:]
    return close_up.view(np.uint8)


def split_detail(detail: np.ndarray, point_count: int) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of a fragment's close-up, and those that its material has stored after them."""
    size = point_count * CLOSE_UP.itemsize
    return detail[:size], detail[size:]
