"""Estimates the perspective of some photographs from the seams between their pieces, and says where that is clear."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array, diags_array, eye_array
from scipy.sparse.linalg import spsolve

from archive_restore.clustering.labelling import component_labels
from archive_restore.geometry.perspective import Perspective
from archive_restore.photographs.piece_outlines import PieceOutlines
from archive_restore.photographs.table_fit import LEAN_SPREAD, Contacts, Table
from archive_restore.photographs.telling_seams import Seams, is_borne_out, mean_gaps, pairs_apart

SEAM_ZOOM_SPREAD = 0.03  # how far one seam's zoom strays from that of its pieces, which are foreshortened
ROBUST_STEPS = 8
APART_REACHES = (12, 8, 6, 4, 3, 2, 1.5, 1.2)  # in units
TOGETHER_REACHES = (8, 5, 3, 2, 1.5, 1.2, 1.2)
MOST_REFITS = 3  # each without the seams that the last one could not close
# A true seam closes about as well under its photographs' perspectives as under one of its own.
MOST_GAP_RATIO = 2
MOST_GAP_EXCESS_UNITS = 0.1
MOST_LOOP_MISS_UNITS = 15  # a seam that the other seams hold further from its pose is not in their assembly

CONTACTS_PER_MEASUREMENT = 6  # neighbouring contacts err together
LEAST_NARROWING = 0.05  # of the gaps, which counts for nothing: over thousands of seams the least flaw adds up
# Evidence is the log of a likelihood ratio, less what chance would give.
CHANCE_OF_A_GUESS = 5  # a seam that was not joined is the best of very many that were tried
CHANCE_OF_A_PERSPECTIVE = 2.5  # what its five numbers gain by fitting noise,
CHANCE_OF_A_PERSPECTIVE_ON_GUESSES = 10  # or by closing a few false seams
LEAST_EVIDENCE = 15
LEAST_CHANGE = 0.002  # of a piece's size or shape: less is not worth resampling it
MOST_STRETCH = 0.2  # a camera that leans 45 degrees. A fit that needs more has gone astray
LEAST_NEARNESS = 0.5


def _agreeing(table: Table, seams: Seams) -> np.ndarray:
    return mean_gaps(table, seams.contacts) <= MOST_GAP_RATIO * seams.gaps + MOST_GAP_EXCESS_UNITS


def _fitted_apart(
    outlines: PieceOutlines, start: Perspective, is_free: np.ndarray, seams: Seams
) -> tuple[Table, Seams]:
    """Each seam in a pose of its own, so that a wrong one can be told and left out."""
    for refit in range(MOST_REFITS):
        seams = seams.where(is_borne_out(outlines.pieces["photograph"], seams.guesses))
        first_guess = _with_zooms_of_seams(outlines, start, is_free, seams.guesses)
        table = pairs_apart(outlines, first_guess, is_free, seams.guesses).fitted(seams.contacts, APART_REACHES)
        agreeing = _agreeing(table, seams)
        if agreeing.all() or refit == MOST_REFITS - 1:
            break
        seams = seams.where(agreeing)
    return table, seams


def _with_zooms_of_seams(
    outlines: PieceOutlines, start: Perspective, is_free: np.ndarray, guesses: np.ndarray
) -> Perspective:
    """ICP needs a start that is near. This one has the zooms and leans that best explain the seams' own zooms."""
    pieces = outlines.pieces
    cameras = pieces["photograph"]
    own = start.take(cameras)
    sizes = np.abs(own.rotations_at(pieces["centre"])) * outlines.units_per_px
    offsets = own.offsets(pieces["centre"])
    # How the log of each piece's size grows with the log of its camera's zoom, and with the two parts of its lean.
    slopes = is_free[cameras, None] * np.stack(np.broadcast_arrays(1, -1.5 * offsets.real, -1.5 * offsets.imag), axis=1)
    rows = np.repeat(np.arange(len(pieces)), 3)
    columns = (3 * cameras[:, None] + np.arange(3)).ravel()
    by_piece = coo_array((slopes.ravel(), (rows, columns)), (len(pieces), 3 * len(is_free))).tocsr()
    by_seam = (by_piece[guesses["b"]] - by_piece[guesses["a"]]) / SEAM_ZOOM_SPREAD
    wanted = np.log(np.abs(guesses["rotation"]) * sizes[guesses["a"]] / sizes[guesses["b"]]) / SEAM_ZOOM_SPREAD
    steps = np.zeros(by_piece.shape[1])
    weights = np.ones(len(wanted))
    for _ in range(ROBUST_STEPS):
        weighted = by_seam.T @ diags_array(weights)
        steps = spsolve((weighted @ by_seam + eye_array(len(steps)) / LEAN_SPREAD**2).tocsc(), weighted @ wanted)
        weights = 1 / (1 + (by_seam @ steps - wanted) ** 2)
    log_zoom, lean_x, lean_y = steps.reshape(-1, 3).T
    return start._replace(zoom=start.zoom * np.exp(log_zoom), lean=start.lean + lean_x + 1j * lean_y)


def _laid_together(apart: Table, seams: Seams) -> tuple[Table, np.ndarray]:
    """Each piece once, in the assemblies that the longest seams make. Also says which seams those poses keep."""
    a = seams.guesses["a"]
    b = seams.guesses["b"]
    turns = apart.rotations[1::2] / apart.rotations[::2]
    arms = (apart.places[1::2] - apart.places[::2]) / apart.rotations[::2]
    cameras = apart.outlines.pieces["photograph"]
    assembly_of = np.arange(len(cameras))
    rotations = np.ones(len(cameras), complex)
    places = np.zeros(len(cameras), complex)
    for seam in np.argsort(seams.gaps / np.bincount(seams.contacts.seams), kind="stable"):
        if assembly_of[a[seam]] != assembly_of[b[seam]]:
            moved = assembly_of == assembly_of[b[seam]]
            turn = rotations[a[seam]] * turns[seam] / rotations[b[seam]]
            places[moved] = turn * (places[moved] - places[b[seam]]) + places[a[seam]] + rotations[a[seam]] * arms[seam]
            rotations[moved] *= turn
            assembly_of[moved] = assembly_of[a[seam]]
    are_kept = np.abs(places[a] + rotations[a] * arms - places[b]) <= MOST_LOOP_MISS_UNITS
    pieces = np.arange(len(cameras))
    return replace(apart, pieces=pieces, cameras=cameras, rotations=rotations, places=places), are_kept


def _between_pieces(seams: Seams) -> Contacts:
    numbers = seams.contacts.seams
    return Contacts(numbers, seams.guesses["a"][numbers], seams.guesses["b"][numbers], seams.contacts.points)


def _linked(table: Table, seams: Seams) -> np.ndarray:
    """Labels the photographs that seams link."""
    return component_labels(len(table.is_free), table.cameras[seams.guesses["a"]], table.cameras[seams.guesses["b"]])


def _evidence_by_seam(fitted: Table, as_before: Table, seams: Seams) -> np.ndarray:
    contacts = _between_pieces(seams)
    measurements = np.bincount(contacts.seams) / CONTACTS_PER_MEASUREMENT
    narrowing = np.log(mean_gaps(as_before, contacts) / mean_gaps(fitted, contacts))
    return measurements * (narrowing - LEAST_NARROWING) - CHANCE_OF_A_GUESS * ~seams.guesses["joined"]


def _is_supported(fitted: Table, as_before: Table, seams: Seams) -> np.ndarray:
    """By photograph: whether seams close so much better that it cannot be chance.

    Linked photographs go together, since their zooms are known only against each other. The seams of one of them
    will do, or those of all.
    """
    evidence = _evidence_by_seam(fitted, as_before, seams)
    of_a = fitted.cameras[seams.guesses["a"]]
    of_b = fitted.cameras[seams.guesses["b"]]
    count = len(fitted.is_free)
    is_guess = ~seams.guesses["joined"]
    has_guesses = np.isin(np.arange(count), [of_a[is_guess], of_b[is_guess]])
    by_chance = fitted.is_free * np.where(has_guesses, CHANCE_OF_A_PERSPECTIVE_ON_GUESSES, CHANCE_OF_A_PERSPECTIVE)

    of_each = np.bincount(of_a, evidence, count) + np.bincount(of_b, evidence * (of_a != of_b), count) - by_chance
    linked = _linked(fitted, seams)
    of_all = np.bincount(linked[of_a], evidence, count) - np.bincount(linked, by_chance, count)
    return np.isin(linked, linked[np.maximum(of_each, of_all[linked]) >= LEAST_EVIDENCE])


def _is_plausible(pieces: np.ndarray, perspectives: Perspective) -> np.ndarray:
    cameras = pieces["photograph"]
    near_horizon = np.bincount(cameras, perspectives.take(cameras).nearness(pieces["centre"]) < LEAST_NEARNESS) > 0
    return ~near_horizon & (np.abs(perspectives.stretch) <= MOST_STRETCH)


def _visibly_differs(pieces: np.ndarray, before: Perspective, after: Perspective) -> np.ndarray:
    cameras = pieces["photograph"]
    centres = pieces["centre"]
    sizes = np.abs(after.take(cameras).rotations_at(centres) / before.take(cameras).rotations_at(centres))
    resized = np.bincount(cameras, np.abs(np.log(sizes)) >= LEAST_CHANGE) > 0
    return resized | (np.abs(after.stretch - before.stretch) >= LEAST_CHANGE)


def _true_to_rulers(table: Table, linked: np.ndarray, rulers: np.ndarray) -> Perspective:
    """Seams say nothing of the size of the whole. So it is zoomed until its rulers keep their lengths on average."""
    perspectives = table.perspectives
    starts, ends = rulers.T
    has_ruler = ~np.isnan(starts)
    measured = perspectives.take(has_ruler)
    lengths = np.abs(measured.on_table(ends[has_ruler]) - measured.on_table(starts[has_ruler]))
    errors = np.bincount(linked[has_ruler], np.log(lengths / np.abs(ends - starts)[has_ruler]), len(linked))
    counts = np.bincount(linked[has_ruler], minlength=len(linked))
    is_anchored = np.isin(linked, linked[~table.is_free])
    mean_errors = np.where(is_anchored, 0, (errors / np.maximum(counts, 1))[linked])
    return perspectives._replace(zoom=perspectives.zoom * np.exp(-mean_errors))


def fit_cameras(
    outlines: PieceOutlines, before: Perspective, is_free: np.ndarray, rulers: np.ndarray, seams: Seams
) -> tuple[Perspective, np.ndarray]:
    """The perspective that each photograph's seams ask for, and whether it is to take the place of that `before`.

    `rulers` is (photographs, 2): the ends of the scale that gave each its resolution, or NaN.
    """
    apart, seams = _fitted_apart(outlines, before, is_free, seams)
    if not len(seams.guesses):
        return before, np.zeros(len(is_free), bool)
    laid, are_kept = _laid_together(apart, seams)
    seams = seams.where(are_kept)
    contacts = _between_pieces(seams)
    fitted = laid.fitted(contacts, TOGETHER_REACHES)
    all_fixed = replace(fitted, perspectives=before, is_free=np.zeros(len(is_free), bool))
    as_before = all_fixed.fitted(contacts, TOGETHER_REACHES)

    after = _true_to_rulers(fitted, _linked(fitted, seams), rulers)
    is_clear = is_free & _is_supported(fitted, as_before, seams) & _is_plausible(outlines.pieces, after)
    return after, is_clear & _visibly_differs(outlines.pieces, before, after)
