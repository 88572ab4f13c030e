"""Tells whether two fragments are scans of the same side of one piece, at any angle, resolution and exposure.

A short signature finds the likely pairs among millions. Each of those is then laid over the other and compared.
Pieces torn in one stack have the same outline, so it is what they show that decides.
"""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

import cv2
import numpy as np

THUMBNAIL_PX = 32
THUMBNAIL_SPREADS = 2.6  # a thumbnail reaches so many standard deviations each way, which takes in a square's corners
SIGNATURE_AREA_PX = 10_000  # a larger piece is sampled down to about this
RINGS, SPOKES = 8, 32
OUTLINE_HARMONICS = slice(3, 7)  # stretching a piece to the same spread each way leaves little of the first two
PICTURE_HARMONICS = slice(0, 4)
LEAST_CONTRAST = 2.0  # levels. What is fainter fades out of a signature, since it may be the lamp's

COMPARED_AREA_PX = 40_000  # enough to read the letters on a piece of a page
ANGLES_TRIED = 3
RIM_PX = 3  # two cuts of one piece differ this far in
LEAST_OVERLAP = 0.85  # of the two masks: their intersection over their union
LEAST_PLAIN_OVERLAP = 0.96  # where the outline is all that there is to go by
BOXY = 0.93  # a plain piece that fills this much of its bounding rectangle is like any other
LEAST_CORRELATION = 0.8
LEAST_DETAIL = 1.0  # levels, of what is left of a picture without its shading; less is a scanner's noise
LEAST_SHIFT_PX = 8  # any mark matches itself when shifted by less
LEAST_SHIFTED_OVERLAP = 0.5  # of the piece with itself, for a match to count
WORST_SPOT_SHARE = 0.6  # of the strongest marks: a difference this strong anywhere is a mark that only one has
WORST_SPOT_FLOOR = 8.0  # levels; but no fainter difference is one


class Likeness(NamedTuple):
    """The pose takes the second fragment's pixels onto the first's."""

    rotation: complex
    translation: complex


class _Piece(NamedTuple):
    image: np.ndarray  # (height, width, 2) float32: grey times cover, and cover
    zoom: float  # its pixels to each of the fragment's
    centre: complex
    axis: complex  # the direction in which it is longest
    spreads: tuple[float, float]  # its standard deviations along that, and across
    area_px: float

    def from_fragment(self) -> np.ndarray:
        """The 3 x 3 matrix from the fragment's pixels to those of `image`."""
        return _matrix(self.zoom, (self.zoom - 1) / 2 * (1 + 1j))


def _matrix(rotation: complex, translation: complex) -> np.ndarray:
    return np.array(
        [[rotation.real, -rotation.imag, translation.real], [rotation.imag, rotation.real, translation.imag], [0, 0, 1]]
    )


def _measured(colours: np.ndarray, alpha: np.ndarray, zoom: float) -> _Piece:
    grey = cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY if colours.shape[2] == 3 else cv2.COLOR_RGBA2GRAY)
    image = cv2.merge([cv2.multiply(grey, alpha, scale=1 / 255), alpha])
    zoom = max(zoom, 1 / min(alpha.shape))
    if zoom < 1:
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    moments = cv2.moments(cv2.extractChannel(image, 1))
    mass = max(moments["m00"], 1)
    lopsidedness = complex(moments["mu20"] - moments["mu02"], 2 * moments["mu11"]) / mass
    variance = (moments["mu20"] + moments["mu02"]) / mass
    along, across = (math.sqrt(max(variance + sign * abs(lopsidedness), 0.5) / 2) for sign in (1, -1))
    return _Piece(
        image=cv2.multiply(image, (1, 1 / 255, 0, 0), dtype=cv2.CV_32F),
        zoom=min(zoom, 1),
        centre=complex(moments["m10"], moments["m01"]) / mass,
        axis=cmath.exp(0.5j * cmath.phase(lopsidedness)),
        spreads=(along, across),
        area_px=mass / 255,
    )


def _warped(image: np.ndarray, to_image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return cv2.warpAffine(image, to_image[:2], size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)


def _along_its_axes(piece: _Piece, size: tuple[int, int], spreads: float) -> np.ndarray:
    """The matrix from a picture of this size, which reaches so many spreads each way, to the piece's image."""
    steps = [2 * spreads * spread / side for spread, side in zip(piece.spreads, size, strict=True)]
    middle = _matrix(1, -complex(size[0] - 1, size[1] - 1) / 2)
    return _matrix(piece.axis, piece.centre) @ np.diag([*steps, 1]) @ middle


_SPOTS = (np.arange(RINGS)[:, None] + 0.5) / RINGS * np.exp(2j * np.pi * np.arange(SPOKES) / SPOKES)
_SPOTS = ((_SPOTS * THUMBNAIL_PX + (THUMBNAIL_PX - 1) * (1 + 1j)) / 2).astype(np.complex64)
_SPOTS = _SPOTS.view(np.float32).reshape(RINGS, SPOKES, 2)
_FAINT_COVER = 0.05


class _Rings(NamedTuple):
    """A piece stretched to the same spread each way, so that a strip is as square as a tile; as spectra round it."""

    outline: np.ndarray  # (SPOKES / 2 + 1,)
    picture: np.ndarray  # (bands of rings, SPOKES / 2 + 1), at unit contrast


def _rings(piece: _Piece) -> _Rings:
    blocks = [max(math.ceil(THUMBNAIL_SPREADS * spread / THUMBNAIL_PX * 1.5), 1) for spread in piece.spreads]
    size = THUMBNAIL_PX * blocks[0], THUMBNAIL_PX * blocks[1]
    level = _warped(piece.image, _along_its_axes(piece, size, THUMBNAIL_SPREADS), size)
    thumbnail = cv2.resize(level, (THUMBNAIL_PX, THUMBNAIL_PX), interpolation=cv2.INTER_AREA)
    samples = cv2.remap(cv2.GaussianBlur(thumbnail, (5, 5), 1.0), _SPOTS, None, cv2.INTER_LINEAR)
    cover = samples[..., 1]
    grey = samples[..., 0] / np.maximum(cover, _FAINT_COVER)
    weights = cover**4  # the rim counts for little, since it differs from cut to cut
    total = max(weights.sum(), 1e-6)
    marks = (grey - (grey * weights).sum() / total) * weights
    contrast = math.sqrt((marks**2).sum() / total)
    marks /= math.hypot(contrast, LEAST_CONTRAST)
    bands = marks[: RINGS - 2].reshape(-1, 2, SPOKES).mean(1)
    spectra = np.fft.rfft(np.vstack([cover.sum(0), bands])) / SPOKES
    return _Rings(spectra[0], spectra[1:])


def signature(colours: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """A few numbers that hardly change from one scan of a piece to the next."""
    step = max(int(math.sqrt(cv2.countNonZero(alpha) / SIGNATURE_AREA_PX) / 2), 1)
    alpha = np.ascontiguousarray(alpha[::step, ::step])
    zoom = math.sqrt(SIGNATURE_AREA_PX / max(cv2.countNonZero(alpha), 1))
    piece = _measured(np.ascontiguousarray(colours[::step, ::step]), alpha, zoom if zoom < 0.7 else 1)
    rings = _rings(piece)
    elongation = math.log(piece.spreads[0] / piece.spreads[1])
    outline = 4 * np.abs(rings.outline[OUTLINE_HARMONICS])
    values = np.r_[2 * elongation, outline, np.abs(rings.picture[:, PICTURE_HARMONICS]).ravel()]
    return values.astype(np.float16)


def _likely_rotations(one: _Piece, other: _Piece) -> list[complex]:
    """Of the other's image onto the one's, the likeliest first."""
    ours, theirs = _rings(one), _rings(other)
    spectrum = 4 * ours.outline * theirs.outline.conj() + (ours.picture * theirs.picture.conj()).sum(0)
    agreement = np.fft.irfft(spectrum, 360)
    peaks = np.flatnonzero((agreement > np.roll(agreement, 1)) & (agreement >= np.roll(agreement, -1)))
    angles = np.radians(peaks[np.argsort(-agreement[peaks])][:ANGLES_TRIED])
    axes = [complex(one.spreads[0] * math.cos(angle), one.spreads[1] * math.sin(angle)) for angle in angles]
    return [one.axis * axis / abs(axis) / other.axis for axis in axes]


def _detail(image: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """What a picture shows, without its shading and its noise."""
    grey = image[..., 0] / np.maximum(image[..., 1], _FAINT_COVER) * inside
    fine, coarse = (
        cv2.GaussianBlur(grey, (0, 0), sigma) / np.maximum(cv2.GaussianBlur(inside, (0, 0), sigma), 1e-6)
        for sigma in (1.2, 6)
    )
    return (fine - coarse) * inside


def _repeats_itself(marks: np.ndarray, inside: np.ndarray) -> bool:
    """Whether the marks match themselves when shifted, as ruling or a grid does. Those tell no piece from another."""
    size = [cv2.getOptimalDFTSize(2 * length) for length in marks.shape]
    products, counts = (np.fft.irfft2(np.abs(np.fft.rfft2(image, size)) ** 2, size) for image in (marks, inside))
    rows, columns = (np.fft.fftfreq(length, 1 / length) for length in size)
    is_shifted = np.hypot(rows[:, None], columns) >= LEAST_SHIFT_PX
    shifts = is_shifted & (counts >= LEAST_SHIFTED_OVERLAP * counts[0, 0])
    return bool((products[shifts] / counts[shifts] >= LEAST_CORRELATION * products[0, 0] / counts[0, 0]).any())


def _is_boxy(solid: np.ndarray) -> bool:
    _, (width, height), _ = cv2.minAreaRect(cv2.findNonZero(solid))
    return cv2.countNonZero(solid) > BOXY * width * height


def _look_the_same(ours: np.ndarray, theirs: np.ndarray, outline_suffices: bool) -> bool:
    """Of two images that lie over each other."""
    one, other = ((image[..., 1] > 0.5).view(np.uint8) for image in (ours, theirs))
    overlap = cv2.countNonZero(one & other) / max(cv2.countNonZero(one | other), 1)
    inside = cv2.erode(one & other, np.ones((2 * RIM_PX + 1, 2 * RIM_PX + 1), np.uint8)).astype(np.float32)
    if overlap < LEAST_OVERLAP or not inside.any():
        return False
    our_detail = _detail(ours, inside)
    our_marks = our_detail[inside > 0]
    their_marks = _detail(theirs, inside)[inside > 0]
    outline_tells = overlap >= LEAST_PLAIN_OVERLAP and not _is_boxy(one)
    if max(our_marks.std(), their_marks.std()) < LEAST_DETAIL:
        return outline_suffices and outline_tells
    their_marks *= our_marks.std() / max(their_marks.std(), 1e-6)
    correlation = (our_marks * their_marks).mean() / max(our_marks.var(), 1e-6)
    worst_allowed = max(WORST_SPOT_SHARE * np.abs(our_marks).max(), WORST_SPOT_FLOOR)
    if correlation < LEAST_CORRELATION or np.abs(our_marks - their_marks).max() > worst_allowed:
        return False
    return outline_tells or not _repeats_itself(our_detail, inside)


def _for_aligning(image: np.ndarray, sigma: float) -> np.ndarray:
    """The outline and the picture in one, whatever the exposure."""
    cover = image[..., 1]
    marks = image[..., 0] - cover * image[..., 0].sum() / max(cover.sum(), 1)
    contrast = max(math.sqrt((marks**2).sum() / max(cover.sum(), 1)), 2 * LEAST_CONTRAST)
    return cv2.GaussianBlur(marks / contrast + 3 * cover, (0, 0), sigma)


def _aligned(ours: np.ndarray, other: _Piece, to_other: np.ndarray) -> np.ndarray | None:
    """Refines the matrix from our picture to the other's image. None if the two have nothing in common."""
    size = ours.shape[1], len(ours)
    criteria = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-4
    for sigma in (3, 1):
        pictures = _for_aligning(ours, sigma), _for_aligning(_warped(other.image, to_other, size), sigma)
        try:
            _, step = cv2.findTransformECC(
                *pictures, np.eye(2, 3, dtype=np.float32), cv2.MOTION_AFFINE, criteria, None, 1
            )
        except cv2.error:
            return None
        to_other = to_other @ np.vstack([step, [0, 0, 1]])
    return to_other


def _nearest_similarity(matrix: np.ndarray, alpha: np.ndarray) -> Likeness:
    """The rotation, zoom and translation that move this mask most nearly as an affine matrix does."""
    rows, columns = np.nonzero(alpha > 127)
    step = len(rows) // 1000 + 1
    here = columns[::step] + 1j * rows[::step]
    there = np.array([1, 1j]) @ matrix[:2] @ np.stack([here.real, here.imag, np.ones(len(here))])
    rotation = np.vdot(here - here.mean(), there - there.mean()) / np.vdot(here - here.mean(), here - here.mean())
    return Likeness(complex(rotation), complex(there.mean() - rotation * here.mean()))


def compare(first: np.ndarray, second: np.ndarray, outline_suffices: bool = False) -> Likeness | None:
    """None unless two RGBA fragments show one piece. With `outline_suffices`, a plain one is known by its outline."""
    alphas = [cv2.extractChannel(rgba, 3) for rgba in (first, second)]
    areas_px = [max(cv2.countNonZero(alpha), 1) for alpha in alphas]
    area_px = min(*areas_px, COMPARED_AREA_PX)
    one = _measured(first, alphas[0], math.sqrt(area_px / areas_px[0]))
    other = _measured(second, alphas[1], math.sqrt(area_px / areas_px[1]))
    reach = 1.3 * THUMBNAIL_SPREADS  # for the tips of a ragged piece
    size = math.ceil(2 * reach * one.spreads[0]), math.ceil(2 * reach * one.spreads[1])
    to_one = _along_its_axes(one, size, reach)
    ours = _warped(one.image, to_one, size)
    for rotation in _likely_rotations(one, other):
        back = math.sqrt(other.area_px / one.area_px) / rotation
        to_other = _aligned(ours, other, _matrix(back, other.centre - back * one.centre) @ to_one)
        if to_other is not None and _look_the_same(ours, _warped(other.image, to_other, size), outline_suffices):
            images = to_one @ np.linalg.inv(to_other)
            return _nearest_similarity(np.linalg.inv(one.from_fragment()) @ images @ other.from_fragment(), alphas[1])
    return None
