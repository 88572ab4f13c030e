"""Finds the seams that tell of a photograph's perspective: those that close tooth for tooth under some perspective."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from archive_restore.clustering.labelling import component_labels, members_of
from archive_restore.geometry.perspective import Perspective
from archive_restore.photographs.piece_outlines import PieceOutlines
from archive_restore.photographs.table_fit import Contacts, Table

CONTACT_EVERY = 2  # points of an outline
WIDEST_GAP_UNITS = 12  # that a seam may have at first, where its two sides differ in size
CLOSING_REACHES = (6, 5, 4, 3, 2.5, 2, 1.5, 1.5, 1.2, 1.2)  # in units
PAIR_ZOOM_SPREAD = 0.08  # the matcher finds no seam between pieces whose sizes are much further out
FEWEST_CONTACTS = 15
FINEST_GAP_UNITS = 0.03  # no outline is known better than this
# A seam's teeth over its gaps. Two edges that have nothing to do with each other come to about 1.
LEAST_CLARITY_OF_A_JOIN = 1.5
LEAST_CLARITY_OF_A_GUESS = 3.0
FEWEST_WITNESSES = 2  # other seams, for one that was not joined
MOST_SHARED = 0.3  # of a seam, that may lie on edges which clearer seams have taken

SEAM_GUESS = np.dtype(
    [
        ("a", "i8"),
        ("b", "i8"),
        ("rotation", "c16"),  # b's photograph -> a's, near b's centre
        ("place", "c16"),  # where b's centre falls in a's photograph
        ("joined", "?"),  # the assembler has made it
    ]
)


class Seams(NamedTuple):
    """Each has a pair of bodies of its own: 2n and 2n + 1 for the seam n."""

    guesses: np.ndarray  # of `SEAM_GUESS`, in the poses in which they close
    contacts: Contacts
    gaps: np.ndarray  # the mean of each, where it may have a perspective of its own

    def where(self, chosen: np.ndarray) -> Seams:
        kept = self.contacts.where(chosen[self.contacts.seams])
        numbers = (np.cumsum(chosen) - 1)[kept.seams]
        contacts = Contacts(numbers, 2 * numbers, 2 * numbers + 1, kept.points)
        return Seams(self.guesses[chosen], contacts, self.gaps[chosen])


def pairs_apart(outlines: PieceOutlines, perspectives: Perspective, is_free: np.ndarray, guesses: np.ndarray) -> Table:
    """A table on which each seam's two pieces lie as guessed, and have nothing to do with the other seams."""
    pieces = np.stack([guesses["a"], guesses["b"]], axis=1).ravel()
    cameras = outlines.pieces["photograph"][pieces]
    rotations = np.ones(len(pieces), complex)
    places = np.zeros(len(pieces), complex)
    table = Table(outlines, perspectives, np.zeros(len(is_free)), is_free, pieces, cameras, rotations, places)
    of_a = np.arange(0, len(pieces), 2)
    turns = perspectives.take(cameras).rotations_at(outlines.pieces["centre"][pieces])
    rotations[of_a + 1] = np.exp(1j * np.angle(turns[of_a] * guesses["rotation"] / turns[of_a + 1]))
    places[of_a + 1] = table.on_table(of_a, guesses["place"])
    return table


def mean_gaps(table: Table, contacts: Contacts) -> np.ndarray:
    """By seam. A contact counts for no more than the widest reach, so that a few which have slipped off do little."""
    distances = np.minimum(table.gaps(contacts).distances, CLOSING_REACHES[-1])
    return np.maximum(np.bincount(contacts.seams, distances) / np.bincount(contacts.seams), FINEST_GAP_UNITS)


def _each_with_its_own_camera(table: Table, guesses: np.ndarray) -> Table:
    """That of `b` is free, and starts at the zoom of the guess."""
    outlines = table.outlines
    perspectives = table.perspectives.take(table.cameras)
    sizes = (
        np.abs(perspectives.rotations_at(outlines.pieces["centre"][table.pieces])) * outlines.units_per_px[table.pieces]
    )
    perspectives.zoom[1::2] *= np.abs(guesses["rotation"]) * sizes[::2] / sizes[1::2]
    bodies = np.arange(len(table.pieces))
    is_b = bodies % 2 == 1
    return Table(
        outlines, perspectives, np.zeros(len(bodies)), is_b, table.pieces, bodies, table.rotations, table.places
    )


def _whole_outlines(outlines: PieceOutlines, guesses: np.ndarray) -> Contacts:
    points = [outlines.firsts[b] + np.arange(0, outlines.counts[b], CONTACT_EVERY) for b in guesses["b"]]
    seams = np.repeat(np.arange(len(guesses)), [len(own) for own in points])
    return Contacts(seams, 2 * seams, 2 * seams + 1, np.concatenate(points))


def _as_guesses(table: Table, guesses: np.ndarray) -> np.ndarray:
    """In the poses that they have on this table."""
    of_b = np.arange(1, len(table.pieces), 2)
    centres = table.outlines.pieces["centre"][table.pieces]
    turns = table.perspectives.take(table.cameras).rotations_at(centres) * table.outlines.units_per_px[table.pieces]
    turns *= table.rotations
    posed = guesses.copy()
    posed["rotation"] = turns[of_b] / turns[of_b - 1]
    posed["place"] = table.in_photograph(of_b - 1, table.places[of_b])
    return posed


def _teeth(seam: np.ndarray) -> float:
    """How far its points typically stray from a smooth arc. Any two arcs fit under some perspective."""
    offsets = seam - seam.mean()
    level = offsets * np.exp(-0.5j * np.angle(np.sum(offsets**2)))
    arc = np.polynomial.Polynomial.fit(level.real, level.imag, deg=2)
    return float(np.median(np.abs(level.imag - arc(level.real))))


def _without_rivals(table: Table, contacts: Contacts, merits: np.ndarray) -> np.ndarray:
    """Which seams to keep, the best first: an edge can lie against one other only."""
    points_of_a = table.gaps(contacts).nearest.points
    is_taken = np.zeros(len(table.outlines.points) + CONTACT_EVERY, bool)
    starts = np.searchsorted(contacts.seams, np.arange(len(merits) + 1))
    is_kept = np.zeros(len(merits), bool)
    for seam in np.argsort(-merits, kind="stable")[: np.count_nonzero(merits > 0)]:
        own = slice(starts[seam], starts[seam + 1])
        sides = np.stack([points_of_a[own], contacts.points[own]])
        if is_taken[sides].mean(1).max() <= MOST_SHARED:
            is_taken[sides[..., None] + np.arange(CONTACT_EVERY)] = True
            is_kept[seam] = True
    return is_kept


def telling_seams(outlines: PieceOutlines, perspectives: Perspective, guesses: np.ndarray) -> Seams:
    """Fits each guess by itself, with a perspective of its own, and keeps those that then close."""
    if not len(guesses):
        return Seams(guesses, Contacts._make(np.empty((len(Contacts._fields), 0), int)), np.empty(0))
    apart = pairs_apart(outlines, perspectives, np.ones(len(perspectives.zoom), bool), guesses)
    table = _each_with_its_own_camera(apart, guesses)
    contacts = _whole_outlines(outlines, guesses)
    contacts = contacts.where(table.gaps(contacts).nearest.distances < WIDEST_GAP_UNITS)
    table = table.fitted(contacts, CLOSING_REACHES, PAIR_ZOOM_SPREAD)

    closed = contacts.where(table.gaps(contacts).distances < CLOSING_REACHES[-1])
    distances = table.gaps(closed).distances
    places = table.on_table(closed.b, outlines.points[closed.points])
    counts = np.bincount(closed.seams, minlength=len(guesses))
    gaps = np.ones(len(guesses))
    clarities = np.zeros(len(guesses))
    for own in members_of(closed.seams):
        if len(own) >= FEWEST_CONTACTS:
            seam = closed.seams[own[0]]
            gaps[seam] = max(distances[own].mean(), FINEST_GAP_UNITS)
            clarities[seam] = _teeth(places[own]) / max(np.median(distances[own]), FINEST_GAP_UNITS)
    least = np.where(guesses["joined"], LEAST_CLARITY_OF_A_JOIN, LEAST_CLARITY_OF_A_GUESS)
    merits = np.where(clarities >= least, counts * np.log1p(clarities), 0)
    is_kept = _without_rivals(table, closed, merits)
    return Seams(_as_guesses(table, guesses), closed, gaps).where(is_kept)


def is_borne_out(photographs: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Some perspective closes almost any one seam. So one that was not joined counts only beside others, which must
    link its two photographs without it."""
    a = photographs[guesses["a"]]
    b = photographs[guesses["b"]]
    borne_out = guesses["joined"].copy()
    for seam in np.flatnonzero(~borne_out):
        others = np.arange(len(guesses)) != seam
        labels = component_labels(photographs.max() + 1, a[others], b[others])
        witnesses = np.count_nonzero(labels[a[others]] == labels[a[seam]])
        borne_out[seam] = labels[a[seam]] == labels[b[seam]] and witnesses >= FEWEST_WITNESSES
    return borne_out
