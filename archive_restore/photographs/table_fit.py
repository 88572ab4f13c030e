"""Lays photographed pieces on a table, and closes their seams by moving the pieces and the cameras at once.

It is robust point-to-line ICP. A gap is measured in the photograph, so shrinking the table gains nothing.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import spsolve

from archive_restore.geometry.perspective import Perspective
from archive_restore.photographs.piece_outlines import Nearest, PieceOutlines

# What a step changes of each camera: the log of its zoom, its stretch, its lean, and the wear of its pieces.
CAMERA_UNKNOWNS = 6
BODY_UNKNOWNS = 3  # x, y and the angle
FACING_COSINE = 0.7  # the two normals of a seam are opposite within 45 degrees
CONTACT_WEIGHT = 4.0  # a contact is true within about 0.2 units, and errs together with some six beside it

ZOOM_SPREAD = 0.3  # of the log of the zoom, about the one that the fit starts from
LEAN_SPREAD = 0.2  # a camera that leans 20 degrees has about this
STRETCH_PER_LEAN = 0.7  # a leaning camera's stretch over its lean squared, for a lens of about 35 mm
STRETCH_SPREAD = 0.025  # about that, for other lenses and cropped photographs
WEAR_SPREAD_UNITS = 0.3
FIXED_SPREAD = 1e-7
BODY_DAMPING = 0.01  # for a piece that no seam holds in place


class Contacts(NamedTuple):
    """Points of one body that are to lie on the outline of another."""

    seams: np.ndarray  # the number of each one's seam
    a: np.ndarray  # bodies
    b: np.ndarray
    points: np.ndarray  # of b's outline

    def where(self, chosen: np.ndarray) -> Contacts:
        return Contacts._make(field[chosen] for field in self)


class Gaps(NamedTuple):
    """By contact."""

    pixels: np.ndarray  # where b's point falls in a's photograph
    nearest: Nearest
    depths: np.ndarray  # less the wear
    distances: np.ndarray  # infinite where the two edges do not face each other


class _Moves(NamedTuple):
    """(points, unknowns): how each unknown moves each point on the table, and the unknown's number."""

    per_unit: np.ndarray
    unknowns: np.ndarray


@dataclass(frozen=True)
class Table:
    """A *body* is a piece in a pose. A piece may be several bodies, so that each of its seams is fitted by itself."""

    outlines: PieceOutlines
    perspectives: Perspective  # by camera
    wear: np.ndarray  # by camera: what its pieces lack all round, in units
    is_free: np.ndarray  # by camera: whether its perspective may change
    pieces: np.ndarray  # by body, like all that follow
    cameras: np.ndarray
    rotations: np.ndarray  # about its centre
    places: np.ndarray  # of its centre, in units

    def on_table(self, bodies: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        perspectives = self.perspectives.take(self.cameras[bodies])
        arms = perspectives.on_table(pixels) - self._centres_unposed()[bodies]
        return self._rotations_in_units()[bodies] * arms + self.places[bodies]

    def in_photograph(self, bodies: np.ndarray, places: np.ndarray) -> np.ndarray:
        arms = (places - self.places[bodies]) / self._rotations_in_units()[bodies]
        return self.perspectives.take(self.cameras[bodies]).in_photograph(arms + self._centres_unposed()[bodies])

    def gaps(self, contacts: Contacts) -> Gaps:
        outlines = self.outlines
        pixels = self.in_photograph(contacts.a, self.on_table(contacts.b, outlines.points[contacts.points]))
        nearest = outlines.nearest(pixels, self.pieces[contacts.a])
        wear = self.wear[self.cameras[contacts.a]] + self.wear[self.cameras[contacts.b]]
        depths = nearest.depths + wear
        normals_a = self.rotations[contacts.a] * outlines.normals[nearest.points]
        normals_b = self.rotations[contacts.b] * outlines.normals[contacts.points]
        are_facing = (normals_a * normals_b.conj()).real < -FACING_COSINE
        distances = np.abs(depths) + nearest.distances - np.abs(nearest.depths)
        return Gaps(pixels, nearest, depths, np.where(are_facing, distances, np.inf))

    def fitted(self, contacts: Contacts, reaches: tuple[float, ...], zoom_spread: float = ZOOM_SPREAD) -> Table:
        """One Gauss-Newton step for each of the `reaches`: contacts that are further apart have no say in it."""
        table = self
        for reach in reaches:
            gaps = table.gaps(contacts)
            weights = CONTACT_WEIGHT * (1 - np.minimum(gaps.distances / reach, 1) ** 2) ** 2
            slopes = table._slopes(contacts, gaps)
            pulls, stiffness = table._priors(self.perspectives.zoom, zoom_spread)
            system = slopes.T @ (diags_array(weights) @ slopes) + diags_array(stiffness)
            table = table._stepped(spsolve(system.tocsc(), stiffness * pulls - slopes.T @ (weights * gaps.depths)))
        return table

    def _centres_unposed(self) -> np.ndarray:
        return self.perspectives.take(self.cameras).on_table(self.outlines.pieces["centre"][self.pieces])

    def _rotations_in_units(self) -> np.ndarray:
        return self.rotations * self.outlines.units_per_px[self.pieces]

    def _moves(self, bodies: np.ndarray, pixels: np.ndarray, wear_moves: np.ndarray) -> _Moves:
        of_centres = _moves_unposed(self.perspectives.take(self.cameras), self.outlines.pieces["centre"][self.pieces])
        of_points = _moves_unposed(self.perspectives.take(self.cameras[bodies]), pixels)
        by_camera = self._rotations_in_units()[bodies, None] * (of_points - of_centres[bodies])
        arms = by_camera[:, 0]  # a zoom moves each point along its arm
        by_body = np.stack(np.broadcast_arrays(1, 1j, 1j * arms), axis=1)
        camera_unknowns = CAMERA_UNKNOWNS * self.cameras[bodies, None] + np.arange(CAMERA_UNKNOWNS)
        body_unknowns = CAMERA_UNKNOWNS * len(self.wear) + BODY_UNKNOWNS * bodies[:, None] + np.arange(BODY_UNKNOWNS)
        return _Moves(np.hstack([by_camera, wear_moves[:, None], by_body]), np.hstack([camera_unknowns, body_unknowns]))

    def _slopes(self, contacts: Contacts, gaps: Gaps) -> csr_array:
        """(contacts, unknowns): how fast each depth grows with each unknown."""
        outlines = self.outlines
        half_steps = outlines.normals[gaps.nearest.points] / 2j / outlines.units_per_px[self.pieces[contacts.a]]
        along = self.on_table(contacts.a, gaps.pixels + half_steps) - self.on_table(
            contacts.a, gaps.pixels - half_steps
        )
        inward = 1j * along  # one unit of depth, on the table
        of_a = self._moves(contacts.a, gaps.pixels, wear_moves=-inward)
        of_b = self._moves(contacts.b, outlines.points[contacts.points], wear_moves=inward)
        slopes = (np.hstack([-of_a.per_unit, of_b.per_unit]) / inward[:, None]).real
        unknowns = np.hstack([of_a.unknowns, of_b.unknowns])
        row_starts = np.arange(len(slopes) + 1) * slopes.shape[1]
        shape = len(slopes), CAMERA_UNKNOWNS * len(self.wear) + BODY_UNKNOWNS * len(self.pieces)
        return csr_array((slopes.ravel(), unknowns.ravel(), row_starts), shape)

    def _priors(self, first_zooms: np.ndarray, zoom_spread: float) -> tuple[np.ndarray, np.ndarray]:
        """For each unknown, the step to its likeliest value, and how hard it is pulled there."""
        now = self.perspectives
        to_stretch = STRETCH_PER_LEAN * now.lean**2 - now.stretch
        of_perspective = [
            np.log(first_zooms / now.zoom),
            to_stretch.real,
            to_stretch.imag,
            -now.lean.real,
            -now.lean.imag,
        ]
        pulls = np.stack([*(self.is_free * pull for pull in of_perspective), -self.wear], axis=1)
        free_spreads = [zoom_spread, STRETCH_SPREAD, STRETCH_SPREAD, LEAN_SPREAD, LEAN_SPREAD, WEAR_SPREAD_UNITS]
        fixed_spreads = [*[FIXED_SPREAD] * len(of_perspective), WEAR_SPREAD_UNITS]
        stiffness = np.where(self.is_free[:, None], free_spreads, fixed_spreads) ** -2.0
        of_bodies = np.zeros(BODY_UNKNOWNS * len(self.pieces))
        return np.r_[pulls.ravel(), of_bodies], np.r_[stiffness.ravel(), of_bodies + BODY_DAMPING]

    def _stepped(self, steps: np.ndarray) -> Table:
        of_cameras, of_bodies = np.split(steps, [CAMERA_UNKNOWNS * len(self.wear)])
        log_zoom, stretch_x, stretch_y, lean_x, lean_y, wear = of_cameras.reshape(-1, CAMERA_UNKNOWNS).T
        x, y, angle = of_bodies.reshape(-1, BODY_UNKNOWNS).T
        now = self.perspectives
        perspectives = now._replace(
            zoom=now.zoom * np.exp(self.is_free * log_zoom),
            stretch=now.stretch + self.is_free * (stretch_x + 1j * stretch_y),
            lean=now.lean + self.is_free * (lean_x + 1j * lean_y),
        )
        rotations = self.rotations * np.exp(1j * angle)
        places = self.places + x + 1j * y
        return replace(self, perspectives=perspectives, wear=self.wear + wear, rotations=rotations, places=places)


def _moves_unposed(perspectives: Perspective, pixels: np.ndarray) -> np.ndarray:
    """(pixels, 5): how `on_table` moves with the log of the zoom, and with each part of the stretch and the lean."""
    places = perspectives.on_table(pixels)
    offsets = perspectives.offsets(pixels)
    nearness = perspectives.nearness(pixels)
    by_stretch = perspectives.reach_px * perspectives.zoom * offsets.conj() / nearness
    by_lean = -places / nearness
    return np.stack([places, by_stretch, 1j * by_stretch, by_lean * offsets.real, by_lean * offsets.imag], axis=1)
