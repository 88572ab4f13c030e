"""What a plate's backing looks like."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numba import njit

SAMPLES_ACROSS = 80
LEAST_BORDER_SHARE = 0.15
FOREIGN = 24  # levels
DEGREE = 4  # of the polynomial that follows the shading
_Fit = tuple[np.ndarray, np.ndarray, np.ndarray]
_LUMA = np.array([0.3, 0.59, 0.11], np.float32)


@dataclass(frozen=True)
class Backing:
    colours: np.ndarray  # (height, width, 3): the bare backing, under the pieces too
    noise: np.ndarray  # (2,): its spread in brightness and in hue
    border_share: float  # of the scan's border, where it shows


def _departures(colours: np.ndarray, backing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How much brighter than the backing, and how far from being the same backing in more or less light."""
    brighter = (colours - backing) @ _LUMA
    hue = colours - backing - brighter[..., None] * (backing + 8) / (backing @ _LUMA + 8)[..., None]
    return brighter, np.sqrt(hue**2 @ np.full(3, 1 / 3, np.float32))


@lru_cache(maxsize=8)
def _terms(height: int, width: int, degree: int) -> np.ndarray:
    y, x = np.meshgrid(*(np.linspace(-1, 1, side, dtype=np.float32) for side in (height, width)), indexing="ij")
    return np.stack([x**i * y**j for i in range(degree + 1) for j in range(degree + 1 - i)], -1).reshape(
        height * width, -1
    )


def _fit(samples: np.ndarray, calm: np.ndarray, colour: np.ndarray) -> _Fit:
    """A smooth surface through the samples of about `colour`, its noise, and which samples lie on it."""
    shape, flat, calm = samples.shape[:2], samples.reshape(-1, 3), calm.ravel()
    surface, noise = np.broadcast_to(colour, flat.shape), np.array([1.5 + 0.015 * colour @ _LUMA, 2.0])
    for degree in (1, 2, 2, 2, DEGREE, DEGREE, DEGREE):
        brighter, hue = _departures(flat, surface)
        on = (np.abs(brighter) < 3 * noise[0] + 1) & (hue < 3 * noise[1] + 1)
        terms, used = _terms(shape[0], shape[1], degree), np.flatnonzero(on & calm)
        if len(used) < 20:
            break
        known = terms[used].astype(float)
        ridge = np.diag([0] + [len(used) * 1e-5] * (terms.shape[1] - 1))
        surface = (terms @ np.linalg.solve(known.T @ known + ridge, known.T @ flat[used])).astype(np.float32)
        noise = np.array([1.5, 1.1]) * np.median(np.abs(_departures(flat[used], surface[used])), axis=1)
    return surface.reshape(samples.shape), noise.astype(np.float32), on.reshape(shape)


def find_backing(soft: np.ndarray) -> Backing | None:
    """The plain colour that runs round the border of a slightly blurred scan, or None if no colour does."""
    step = max(round(np.sqrt(soft.size / 3) / SAMPLES_ACROSS), 1)
    size = [max(side // step, 4) for side in soft.shape[1::-1]]
    samples = cv2.resize(soft, size, interpolation=cv2.INTER_NEAREST_EXACT).astype(np.float32)
    grey = cv2.cvtColor(soft, cv2.COLOR_RGB2GRAY)
    swing = cv2.resize(
        cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((3, 3))), size, interpolation=cv2.INTER_NEAREST_EXACT
    )
    calm = swing <= min(2 * np.percentile(swing, 20) + 3, 24)
    border = np.ones(calm.shape, bool)
    border[3:-3, 3:-3] = False
    left, fits = samples[border & calm][:: max(border.sum() // 300, 1)], list[_Fit]()
    least = max(LEAST_BORDER_SHARE * border.sum() / max(border.sum() // 300, 1), 1)
    while len(left) >= least and len(fits) < 2:
        brighter, hue = _departures(left[:, None], left[None])
        alike = (np.abs(brighter) < 5 + 0.06 * left @ _LUMA) & (hue < 8)
        members = alike[:, alike.sum(0).argmax()]
        if members.sum() < least:
            break
        colour = np.median(left[members], axis=0)
        fits.append(_fit(samples, calm, colour))
        brighter, hue = _departures(left, colour)
        left = left[(np.abs(brighter) > 12 + 0.2 * colour @ _LUMA) | (hue > 16)]
    if not fits:
        return None

    def likelihood(fit: _Fit) -> float:
        """Strips can take up more of the border than their card does; but paper is pale, and card is coloured."""
        return fit[2][border].mean() * fit[2].mean() * (1 + np.ptp(fit[0].mean((0, 1))) / 25)

    surface, noise, shown = max(fits, key=likelihood)
    return Backing(
        cv2.resize(np.clip(surface + 0.5, 0, 255).astype(np.uint8), soft.shape[1::-1]), noise, shown[border].mean()
    )


@njit(cache=True, fastmath=True)
def compare_with_backing(soft: np.ndarray, backing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each pixel is from the backing's colour, and (255) where no shadow or glare could account for that."""
    departure, foreign = np.empty(soft.shape[:2], np.uint8), np.zeros(soft.shape[:2], np.uint8)
    for y in range(soft.shape[0]):
        for x in range(soft.shape[1]):
            r, g, b = float(backing[y, x, 0]), float(backing[y, x, 1]), float(backing[y, x, 2])
            red, green, blue = float(soft[y, x, 0]), float(soft[y, x, 1]), float(soft[y, x, 2])
            departure[y, x] = max(abs(red - r), abs(green - g), abs(blue - b))
            if departure[y, x] > FOREIGN:
                light = min(max((red * r + green * g + blue * b) / (r * r + g * g + b * b + 1), 0.4), 1.15)
                if max(abs(red - light * r), abs(green - light * g), abs(blue - light * b)) > FOREIGN:
                    foreign[y, x] = 255
    return departure, foreign
