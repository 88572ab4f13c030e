"""Fragments with known shapes, poses, colours and descriptors, for the tests of matching and assembly.

A piece is drawn where it belongs in its sheet. Its descriptors depend only on that place, so they agree across a true
seam as a perfect encoder's would. Arrays have the types that the product's have, so nothing is compiled twice.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from archive_restore.geometry.curves import inward_normals, resampled
from archive_restore.geometry.poses import IDENTITY, compose, invert
from archive_restore.geometry.ribbon import DEPTHS_PX, POINT_STEP_PX, POINTS_PER_NODE, Ribbon
from archive_restore.matching.constraints import CONSTRAINT
from archive_restore.matching.contacts import find_contacts
from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.outlines import gather_outlines, loose_layout
from archive_restore.matching.seam_matcher import SeamMatcher
from archive_restore.matching.seams import POSE_HYPOTHESIS
from archive_restore.models.descriptors import pack_nodes
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.settings import AssemblySettings

WAVES = np.random.default_rng(0).normal(0, 0.15, (64, 2)) @ [1, 1j]  # in radians a pixel
FIRST_PAIR = np.array([[0, 1]])


def similarity_at(offset):
    """Of the descriptors at two places this far apart."""
    return np.cos((WAVES.conj() * offset).real).mean()


def grey(level):
    return np.stack([level] * 3, axis=-1)


def flat(*colour):
    return lambda z: np.broadcast_to(colour, (*z.shape, 3))


@dataclass(frozen=True)
class Piece:
    outline: np.ndarray  # in the sheet
    pose: tuple = IDENTITY  # from its own frame to the sheet
    paint: Callable = flat(128, 128, 128)  # noqa: RUF009
    strength: float = 1  # the length of its descriptors
    sheet: int = 0  # descriptors of different sheets have nothing in common

    def nodes(self):
        phases = ((self.outline[::POINTS_PER_NODE, None] + 1000 * self.sheet) * WAVES.conj()).real
        even = self.strength * np.hstack([np.cos(phases), np.sin(phases)]) / len(WAVES) ** 0.5
        spots = self.outline[:, None] + DEPTHS_PX * inward_normals(self.outline, 2)[:, None]
        rotation, translation = invert(self.pose)
        ribbon = Ribbon(rotation * self.outline + translation, np.rint(self.paint(spots)).astype(np.uint8))
        return pack_nodes(ribbon, np.hstack([even, 0 * even]))


def rectangle(left, right, top=0, bottom=80):
    """If its sides are multiples of 4 px long, it has a node at each corner and every 4 px between."""
    corners = np.array([left + 1j * top, right + 1j * top, right + 1j * bottom, left + 1j * bottom])
    return resampled(corners, POINT_STEP_PX, POINTS_PER_NODE)


def wavy(outline):
    """Bends the whole sheet, so that neighbours still fit, but in one way only."""
    bent = outline + 4 * np.sin(outline.imag / 9) + 4j * np.sin(outline.real / 11)
    return resampled(bent, POINT_STEP_PX, POINTS_PER_NODE)


def scattered(pieces):
    """The same pieces, each scanned at another angle and place."""
    return [replace(piece, pose=(np.exp(1j * (k + 0.5)), 30.0 * k - 20j)) for k, piece in enumerate(pieces)]


def quarters(wear_px=0):
    """A sheet in four: top left, top right, bottom left, bottom right."""
    outlines = [wavy(rectangle(left, left + 80, top, top + 80)) for top in (0, 80) for left in (0, 80)]
    return scattered(Piece(outline + wear_px * inward_normals(outline, 2)) for outline in outlines)


def sheet_in_pieces(columns, rows):
    """Row by row, each piece in the sheet's own frame."""
    corners = [(80 * column, 80 * row) for row in range(rows) for column in range(columns)]
    return [Piece(wavy(rectangle(left, left + 80, top, top + 80))) for left, top in corners]


def plug_and_hole(wear_px=0):
    """A lopsided piece, and one that surrounds it."""
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    radii = 40 + 6 * np.sin(2 * angles) + 3 * np.cos(5 * angles)
    plug = resampled(radii * np.exp(1j * angles), POINT_STEP_PX, POINTS_PER_NODE)
    return scattered(Piece(outline + wear_px * inward_normals(outline, 2)) for outline in (plug, plug[::-1].copy()))


def true_pose(pieces, a, b):
    """From b's frame to a's."""
    return compose(invert(pieces[a].pose), pieces[b].pose)


def miss_px(pieces, a, b, pose):
    """How far a pose of `b` in `a`'s frame puts any of its points from where it belongs."""
    rotation, translation = compose(pieces[a].pose, compose(pose, invert(pieces[b].pose)))
    return np.abs(rotation * pieces[b].outline + translation - pieces[b].outline).max()


def batch_of(pieces, constraints=(), **changed):
    batch = FragmentBatch(
        nodes=[piece.nodes() for piece in pieces],
        details=[],
        reverse_sides=np.full(len(pieces), -1),
        mirrors=np.zeros((len(pieces), 2), complex),
        population=len(pieces),
        constraints=np.array(list(constraints), CONSTRAINT),
    )
    return replace(batch, **changed)


def with_backs(fronts, backs_strength=1):
    """The fronts and then their reverse sides, and what `batch_of` must be told of those."""
    backs = [Piece(front.outline.conj()[::-1].copy(), strength=backs_strength, sheet=1) for front in fronts]
    to_backs = [(rotation.conjugate(), translation.conjugate()) for rotation, translation in (f.pose for f in fronts)]
    to_fronts = [invert(front.pose) for front in fronts]
    reverse_sides = np.roll(np.arange(2 * len(fronts)), len(fronts))
    return [*fronts, *backs], {"reverse_sides": reverse_sides, "mirrors": np.array(to_backs + to_fronts, complex)}


def loose(pieces, gap_spread_px=0):
    """The outlines, and a layout with each on its own."""
    batch = batch_of(pieces)
    return gather_outlines(batch.nodes, batch.reverse_sides, batch.mirrors, gap_spread_px), loose_layout(batch.counts)


def matcher_of(pieces, settings=None, kind=SeamMatcher, **more):
    batch = batch_of(pieces, **more)
    return kind(batch, loose_layout(batch.counts), settings or AssemblySettings())


def candidates(*pairs, votes=0):
    table = np.zeros(len(pairs), CANDIDATE)
    table["a"], table["b"] = np.array(pairs).T
    table["votes"] = votes
    return table


def true_hypotheses(pieces, *pairs, votes=0):
    hypotheses = np.zeros(len(pairs), POSE_HYPOTHESIS)
    for hypothesis, (a, b) in zip(hypotheses, pairs, strict=True):
        hypothesis["a"] = a
        hypothesis["b"] = b
        hypothesis["rotation"], hypothesis["translation"] = true_pose(pieces, a, b)
    hypotheses["votes"] = votes
    return hypotheses


def middle_contacts(outlines, layout, translation=0j):
    """For two rectangles that meet along x = 0: the contacts of the twelve nodes from y = 60 down to y = 16."""
    contacts = find_contacts(outlines, layout, FIRST_PAIR, (1 + 0j, complex(translation)), 0.0, True)
    places = outlines.points[POINTS_PER_NODE * contacts["node"]]
    return contacts[(places.imag > 15) & (places.imag < 61)]
