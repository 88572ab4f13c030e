"""What a worker does to estimate the perspectives of some photographs. The driver imports it without OpenCV."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from archive_restore.archive.tables import PERSPECTIVE, unpack_mask
from archive_restore.clustering.labelling import component_labels, members_of
from archive_restore.geometry.perspective import Perspective
from archive_restore.results.fragment_reader import FragmentReader
from archive_restore.results.perspectives import as_perspective, as_rows, shifts_of, zooms_of
from archive_restore.results.run_plan import WorkingScale
from archive_restore.settings import AssemblySettings

if TYPE_CHECKING:
    from archive_restore.photographs.piece_outlines import PieceOutlines

SAMPLED_SEAM_ENDS = 20  # of each photograph, for a first look


class PhotographedPieces(NamedTuple):
    """The arrays are by fragment, unless they say otherwise."""

    scans: FragmentReader
    fragments: np.ndarray  # of `FRAGMENT`
    scales: np.ndarray  # reference pixels to each of its own, under the perspectives that are known
    is_free: np.ndarray  # whether the perspective of its scan may change
    rulers: np.ndarray  # (fragments, 2): the ends of the ruler that gave its scan a resolution, or NaN
    known: np.ndarray  # of `PERSPECTIVE`, for those of their scans that have one
    joins: np.ndarray  # of `JOIN`, by places among the fragments
    trial_scale: WorkingScale | None  # at which to look for more seams; None if the fragments are too many
    settings: AssemblySettings


def _perspectives_so_far(given: PhotographedPieces, contents: np.ndarray, photographs: np.ndarray) -> Perspective:
    """One that has none is seen straight from above. Its pieces are taken to lie about its middle."""
    rows = np.zeros(len(contents), PERSPECTIVE)
    rows["zoom"] = 1
    for row, members in zip(rows, members_of(photographs), strict=True):
        row["centre"] = given.fragments["centre"][members].mean()
        row["reach_px"] = max(abs(row["centre"]), given.fragments["length_px"][members].max())
    rows[np.searchsorted(contents, given.known["content"])] = given.known
    return as_perspective(rows)


def _outlines(given: PhotographedPieces, photographs: np.ndarray) -> PieceOutlines:
    from archive_restore.photographs.piece_outlines import PIECE, PieceOutlines

    pieces = np.zeros(len(photographs), PIECE)
    pieces["photograph"] = photographs
    for name in ("origin", "centre", "area_px"):
        pieces[name] = given.fragments[name]
    pieces["scale"] = given.scales / zooms_of(given.scans.straightenings, given.scans.ids)
    return PieceOutlines(pieces, map(unpack_mask, given.scans.read("masks", np.arange(len(pieces)))))


def _as_guesses(given: PhotographedPieces, posed: np.ndarray, joined: np.ndarray | bool) -> np.ndarray:
    """Of `SEAM_GUESS`, from a table of pairs whose poses are between the masks that the matcher saw."""
    from archive_restore.photographs.telling_seams import SEAM_GUESS

    origins = given.fragments["origin"] - shifts_of(given.scans.straightenings, given.scans.ids)
    centres_on_masks = given.fragments["centre"] - origins
    guesses = np.zeros(len(posed), SEAM_GUESS)
    guesses["a"] = posed["a"]
    guesses["b"] = posed["b"]
    guesses["rotation"] = posed["rotation"]
    guesses["place"] = posed["rotation"] * centres_on_masks[posed["b"]] + posed["translation"] + origins[posed["a"]]
    guesses["joined"] = joined
    return guesses


def _may_hide_seams(photographs: np.ndarray, guesses: np.ndarray) -> bool:
    """Unless these seams link all the scans, and are as many as the pieces, which means that they close loops."""
    linked = component_labels(photographs.max() + 1, photographs[guesses["a"]], photographs[guesses["b"]])
    return bool(linked.any()) or len(guesses) < len(photographs)


def _guesses_at_other_zooms(given: PhotographedPieces, photographs: np.ndarray, scale: WorkingScale) -> np.ndarray:
    from archive_restore.stages.zoom_trials import seams_at_other_zooms

    cut = dict(given.scans.pixels(np.arange(len(photographs))))
    pixels = [cut[place] for place in range(len(photographs))]
    return _as_guesses(given, seams_at_other_zooms(pixels, given.scales, photographs, scale, given.settings), False)


def _sample(photographs: np.ndarray, guesses: np.ndarray) -> np.ndarray:
    """Some seams of each photograph, chosen by the pieces' numbers, which say nothing of them."""
    from archive_restore.assembly.found_joins import earlier_appearances

    in_order = np.sort(guesses, order=["a", "b"])
    ends = photographs[np.stack([in_order["a"], in_order["b"]], axis=1)]
    return in_order[(earlier_appearances(ends) < SAMPLED_SEAM_ENDS).any(1)]


def better_perspectives(given: PhotographedPieces) -> np.ndarray:
    """A task. Of `PERSPECTIVE`, for the photographs whose seams clearly call for another."""
    from archive_restore.photographs.camera_fit import fit_cameras
    from archive_restore.photographs.telling_seams import Seams, telling_seams

    contents, firsts, photographs = np.unique(given.fragments["content"], return_index=True, return_inverse=True)
    is_free = np.bincount(photographs, given.is_free) > 0
    before = _perspectives_so_far(given, contents, photographs)
    outlines = _outlines(given, photographs)

    def adopted_on(seams: Seams) -> np.ndarray:
        after, is_adopted = fit_cameras(outlines, before, is_free, given.rulers[firsts], seams)
        return as_rows(contents, after)[is_adopted]

    guesses = _as_guesses(given, given.joins, given.joins["used"])
    if not given.trial_scale and not len(given.known):  # many pieces, which may well have been photographed straight
        on_sample = adopted_on(telling_seams(outlines, before, _sample(photographs, guesses)))
        if not len(on_sample):
            return on_sample
    seams = telling_seams(outlines, before, guesses)
    if given.trial_scale and _may_hide_seams(photographs, seams.guesses):
        tried = _guesses_at_other_zooms(given, photographs, given.trial_scale)
        seams = telling_seams(outlines, before, np.concatenate([guesses, tried]))
    return adopted_on(seams)
