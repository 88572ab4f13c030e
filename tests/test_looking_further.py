"""What doubtful seams are given: loops through a third piece, a pair's other poses, and a close look at the pixels."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from puzzles import Piece, candidates, matcher_of, miss_px, quarters, rectangle, scattered, true_hypotheses, wavy

from archive_restore.assembly.assembler import assemble
from archive_restore.assembly.best_first import OutlineAssembler
from archive_restore.assembly.open_seams import OpenSeams
from archive_restore.assembly.wear import WearPrior
from archive_restore.geometry.close_up import JUT_QUANTUM_PX
from archive_restore.geometry.curves import resampled
from archive_restore.geometry.raster import fill_polygon
from archive_restore.geometry.ribbon import POINT_STEP_PX, POINTS_PER_NODE, trace_ribbon
from archive_restore.matching.feature_schema import OUTLINE_FEATURES
from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.join_scorer import CascadeScorer
from archive_restore.matching.loop_features import NO_SUPPORT
from archive_restore.matching.outlines import loose_layout, pair_pose
from archive_restore.matching.seam_matcher import SeamMatcher
from archive_restore.matching.seams import POSE_HYPOTHESIS
from archive_restore.materials.describing import Traced, describe
from archive_restore.materials.scorers import load_pair_network
from archive_restore.materials.torn.describer import TornDescriber
from archive_restore.materials.torn.trainer import TornTrainer
from archive_restore.materials.weights_folders import Models
from archive_restore.models.batching import pair_logits
from archive_restore.models.weights import ENCODER
from archive_restore.settings import AssemblySettings

SCAN_SCALE = 4


def column(features, name):
    return features[:, list(OUTLINE_FEATURES).index(name)]


def three_at_a_corner():
    """One piece on the left, and two on its right that meet each other."""
    boxes = [(0, 80, 0, 160), (80, 160, 0, 80), (80, 160, 80, 160)]
    return scattered(Piece(wavy(rectangle(*box))) for box in boxes)


def open_seams(pieces, *pairs):
    seams = OpenSeams(matcher_of(pieces), CascadeScorer(OUTLINE_FEATURES, lambda rows: np.full(len(rows), 0.5)))
    seams.add(true_hypotheses(pieces, *pairs))
    return seams


def test_two_seams_are_borne_out_by_a_third_that_nobody_proposed():
    seams = open_seams(three_at_a_corner(), (0, 1), (0, 2))
    rotations = seams.matcher.layout.rotations.copy()
    assert np.isnan(seams.seams.features["loop_gain"]).all()
    for _ in range(2):  # a second look finds nothing new
        seams.look_for_loops()
        features = seams.seams.features
        assert (features["loop_gain"] > 10).all()
        assert (features["loop_similarity"] > 0.8).all()
        assert features["loop_count"].tolist() == [1, 1]
    assert (seams.matcher.layout.rotations == rotations).all()


def test_rivals_for_one_place_and_pieces_that_do_not_meet_make_no_loop():
    left, upper, _ = three_at_a_corner()
    far_side = Piece(wavy(rectangle(-80, 0, 0, 160)))
    seams = open_seams([left, upper, replace(upper, strength=0.9), far_side], (0, 1), (0, 2), (0, 3))
    seams.look_for_loops()
    assert seams.seams.features["loop_support"].tolist() == [NO_SUPPORT] * 3


@pytest.mark.parametrize(("loops", "sure_only", "assemblies"), [(True, False, 1), (True, True, 3), (False, False, 3)])
def test_a_loop_joins_what_no_seam_would_alone(loops, sure_only, assemblies):
    pieces = three_at_a_corner()

    def trees(features):
        return np.where((column(features, "loop_gain") > 5) | (column(features, "pairs") > 1), 0.95, 0.3)

    matcher = matcher_of(pieces, AssemblySettings(loops=loops))
    assembler = OutlineAssembler(matcher, WearPrior(), CascadeScorer(OUTLINE_FEATURES, trees))
    assemble(assembler, candidates((0, 1), (0, 2)), matcher.settings, sure_only)
    assert len(set(matcher.layout.assembly_of)) == assemblies


def test_a_pairs_lesser_pose_gets_its_turn_when_nothing_is_sure():
    pieces = quarters()[:2]

    class Misled(SeamMatcher):
        def propose(self, _):
            hypotheses = true_hypotheses(pieces, (0, 1), (0, 1))
            hypotheses["score"] = 30, 20
            hypotheses["translation"][0] += 500
            return hypotheses

    matcher = matcher_of(pieces, kind=Misled)
    scorer = CascadeScorer(OUTLINE_FEATURES, lambda features: np.full(len(features), 0.95))
    assemble(OutlineAssembler(matcher, WearPrior(), scorer), candidates((0, 1)), matcher.settings, sure_only=False)
    assert miss_px(pieces, 0, 1, pair_pose(matcher.layout, 0, 1, (1 + 0j, 0j))) < 1


def tear_line(seed):
    """Down a page of 400 by 800 px. All seeds share its waves, and each has fine teeth of its own."""
    y = np.arange(400.0)
    teeth = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(400, 1)), (1, 0), 0, sigmaY=3)[:, 0]
    return 400 + 25 * np.sin(y / 37) + 9 * np.sin(y / 13) + 3 * teeth + 1j * y


def halves(seed):
    """Of a page of short strokes, scanned at four times the working scale."""
    rng = np.random.default_rng(seed)
    page = np.full((400, 800, 3), 235, np.uint8)
    for start in rng.integers(0, [800, 400], (1200, 2)):
        cv2.line(page, start.tolist(), (start + rng.integers(-12, 13, 2)).tolist(), (30, 30, 30), 4, cv2.LINE_AA)
    left = fill_polygon(np.r_[tear_line(seed), 400 + 401j, -1 + 401j, -1 - 1j, 400 - 1j], 400, 800)
    return [np.dstack([page, np.full(left.shape, 255, np.uint8)]) * mask[..., None] for mask in (left, ~left)]


@pytest.fixture(scope="module")
def stack():
    """What the pair network is given of a left half against its own right half, and against another sheet's."""
    weights = Models()["torn"]
    describer = TornDescriber()
    encoder = weights.load(describer.new_encoder(weights.networks), ENCODER)
    traced = [Traced(trace_ribbon(rgba, 1 / SCAN_SCALE)) for rgba in (*halves(1), halves(2)[1])]
    batch = FragmentBatch(*describe(describer, encoder, traced), np.full(3, -1), np.zeros((3, 2), complex), 3)
    matcher = SeamMatcher(batch, loose_layout(batch.counts), AssemblySettings())
    seams = matcher.verify(np.array([(0, b, 1, 0, 100 + 50j, 1, 0) for b in (1, 2)], POSE_HYPOTHESIS))
    return matcher.pair_input(seams, np.arange(2))


def correlation(sides):
    return np.corrcoef(sides[:, 0].ravel(), sides[:, 1].ravel())[0, 1]


def test_the_close_look_lines_up_the_strokes_and_the_teeth_of_a_true_seam_only(stack):
    true, false = (stack.greys[seam][stack.filled[seam]][..., 0] for seam in range(2))
    assert correlation(true) > 0.45 > 0.25 > correlation(false)
    true, false = (stack.gaps_px[seam][stack.filled[seam]][2:-2].astype(float) for seam in range(2))
    assert true.std() < 0.7 * false.std()


def test_the_pair_network_tells_the_sheets_of_a_stack_apart_from_either_side(stack):
    network = load_pair_network(Models()["torn"])
    other_way = TornTrainer().pair_inputs(stack._asdict(), np.arange(2), from_other_side=True)
    for inputs in (stack, other_way):
        true, false = pair_logits(network, inputs)
        assert true > false + 2
    with torch.inference_mode():
        alone = network(stack._make(part[:1] for part in stack))
    assert float(alone) == pytest.approx(pair_logits(network, stack)[0], abs=1e-3)


def test_the_fine_edge_keeps_teeth_that_the_outline_smooths_away():
    y = np.arange(400.0)
    saw = np.r_[200 + 2 * np.sin(y / 2) + 1j * y, 20 + 400j, 20]
    ribbon = trace_ribbon(np.full((400, 300, 4), 255, np.uint8) * fill_polygon(saw, 400, 300)[..., None], 0.25)
    on_saw = (ribbon.points.real > 45) & (abs(ribbon.points.imag - 50) < 40)
    on_straight = (ribbon.points.real < 10) & (abs(ribbon.points.imag - 50) < 40)
    juts_px = ribbon.fine["jut"] * JUT_QUANTUM_PX
    assert juts_px[on_saw].std() == pytest.approx(0.5 / 2**0.5, rel=0.25)
    assert juts_px[on_straight].std() < 0.03


@pytest.mark.parametrize(("lower_corner", "kink", "misfit_px"), [(80 + 80j, 0, 0), (80 + 96j, 0.197, 0)])
def test_outlines_that_end_together_leave_a_seam_along_one_line(lower_corner, kink, misfit_px):
    right = resampled(np.array([0, 80, lower_corner, 80j]), POINT_STEP_PX, POINTS_PER_NODE)
    features = open_seams(scattered([Piece(rectangle(-80, 0)), Piece(right)]), (0, 1)).seams.features
    assert features["straighter_end_kink"] == pytest.approx(0, abs=0.01)
    assert features["other_end_kink"] == pytest.approx(kink, abs=0.01)
    assert features["ends_misfit_px"] == pytest.approx(misfit_px, abs=0.5)


def test_a_shorter_side_leaves_a_step():
    pieces = scattered([Piece(rectangle(-80, 0)), Piece(rectangle(0, 80, bottom=76))])
    assert open_seams(pieces, (0, 1)).seams.features["ends_misfit_px"] == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(("twin_probability", "joined"), [(0.999, False), (0.9, True), (0.2, True)])
def test_a_seam_that_looks_sure_waits_while_a_twin_looks_as_sure(twin_probability, joined):
    left, right = quarters()[:2]
    matcher = matcher_of([left, right, replace(right, strength=0.9)])

    def trees(features):
        return np.where(column(features, "lead") > 0, 0.9999 if joined else 0.999, twin_probability)

    assembler = OutlineAssembler(matcher, WearPrior(), CascadeScorer(OUTLINE_FEATURES, trees))
    joins = assemble(assembler, candidates((0, 1), (0, 2)), matcher.settings, sure_only=False)
    assert (matcher.layout.assembly_of[0] == matcher.layout.assembly_of[1]) == joined
    assert matcher.layout.assembly_of[0] != matcher.layout.assembly_of[2]
    if not joined:
        assert joins["probability"][:2] == pytest.approx([0.5, 0.5], abs=0.01)
