"""Looks for seams between pieces whose sizes are too far out for the matcher, by matching them at several zooms."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.outlines import loose_layout
from archive_restore.materials.describing import Traced, describe
from archive_restore.materials.scorers import load_cascade
from archive_restore.models.weights import ENCODER
from archive_restore.results.run_plan import WorkingScale
from archive_restore.results.run_state import NO_REVERSE_SIDE
from archive_restore.retrieval.votes import CANDIDATE
from archive_restore.settings import AssemblySettings

ZOOM_STEP = 1.13  # the matcher bears half of this between two pieces
MOST_STEPS = 6  # so one camera may have been twice as far away as another
MOST_STEPS_IN_ONE_PHOTOGRAPH = 2
LARGEST_SIDE_PX = 400  # at the working scale. A pair costs the product of its two outlines
LEAST_PROBABILITY = 0.05  # the fit that follows is the judge

TRIED = np.dtype([("a", "i8"), ("b", "i8"), ("rotation", "c16"), ("translation", "c16")])  # b's pixels -> a's


@dataclass(frozen=True)
class _Described:
    """The pieces that have an outline at one zoom."""

    pieces: np.ndarray
    zooms: np.ndarray  # working pixels to each of their own
    nodes: list[np.ndarray]
    details: list[np.ndarray]


def _describe_at_steps(pixels: Sequence[np.ndarray], zooms: np.ndarray, scale: WorkingScale) -> dict[int, _Described]:
    import torch

    torch.set_num_threads(1)
    describer = scale.material.describer
    encoder = scale.weights.load(describer.new_encoder(scale.weights.networks), ENCODER)
    sides_px = np.sqrt([np.count_nonzero(rgba[..., 3]) for rgba in pixels]) * zooms
    workable = np.flatnonzero(sides_px <= LARGEST_SIDE_PX).tolist()
    described = {}
    for step in range(-MOST_STEPS // 2, MOST_STEPS // 2 + 1):
        stepped = zooms * ZOOM_STEP**step
        traced = [Traced(None)] * len(pixels)
        for piece in workable:
            traced[piece] = describer.trace(pixels[piece], float(stepped[piece]))
        nodes, details = describe(describer, encoder, traced)
        pieces = np.flatnonzero([len(outline) for outline in nodes])
        described[step] = _Described(pieces, stepped[pieces], [nodes[n] for n in pieces], [details[n] for n in pieces])
    return described


def _seams(
    enlarged: _Described, reduced: _Described, is_wanted: np.ndarray, scale: WorkingScale, settings: AssemblySettings
) -> np.ndarray:
    """Of `TRIED`. `is_wanted` is (pieces, pieces), with the enlarged one first."""
    firsts, seconds = np.nonzero(is_wanted[np.ix_(enlarged.pieces, reduced.pieces)])
    if not len(firsts):
        return np.empty(0, TRIED)
    candidates = np.zeros(len(firsts), CANDIDATE)
    candidates["a"] = firsts
    candidates["b"] = len(enlarged.pieces) + seconds
    pieces = np.r_[enlarged.pieces, reduced.pieces]
    zooms = np.r_[enlarged.zooms, reduced.zooms]
    batch = FragmentBatch(
        nodes=enlarged.nodes + reduced.nodes,
        details=enlarged.details + reduced.details,
        reverse_sides=np.full(len(pieces), NO_REVERSE_SIDE),
        mirrors=np.zeros((len(pieces), 2), complex),
        population=scale.population,
    )
    scorer = load_cascade(scale.weights, with_network=False)
    assembler = scale.material.matcher.new_assembler(batch, loose_layout(batch.counts), scorer, settings)
    assembler.add_candidates(candidates)
    found = assembler.joins(LEAST_PROBABILITY)
    found = found[found["probability"] >= LEAST_PROBABILITY]

    tried = np.zeros(len(found), TRIED)
    tried["a"] = pieces[found["a"]]
    tried["b"] = pieces[found["b"]]
    tried["rotation"] = found["rotation"] * zooms[found["b"]] / zooms[found["a"]]
    tried["translation"] = found["translation"] / zooms[found["a"]]
    return tried


def seams_at_other_zooms(
    pixels: Sequence[np.ndarray],
    scales: np.ndarray,
    photographs: np.ndarray,
    scale: WorkingScale,
    settings: AssemblySettings,
) -> np.ndarray:
    """Of `TRIED`: every pair at every ratio of sizes. `scales` are the reference pixels to each of a piece's own."""
    described = _describe_at_steps(pixels, scales * scale.zoom, scale)
    are_two = ~np.eye(len(pixels), dtype=bool)
    in_two_photographs = photographs[:, None] != photographs
    tried = [_seams(described[0], described[0], np.triu(are_two), scale, settings)]
    for steps in range(1, MOST_STEPS + 1):
        is_wanted = are_two if steps <= MOST_STEPS_IN_ONE_PHOTOGRAPH else in_two_photographs
        tried.append(_seams(described[steps // 2], described[steps // 2 - steps], is_wanted, scale, settings))
    return np.concatenate(tried)
