"""Features, chains and pages, on strips whose descriptors are made up so that every answer is known."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from archive_restore.matching.constraints import CONSTRAINT
from archive_restore.matching.fragment_batch import FragmentBatch
from archive_restore.matching.outlines import loose_layout
from archive_restore.materials.strips.chains import Chains
from archive_restore.materials.strips.cut_edges import GRAIN_LEVELS, gather_edges
from archive_restore.materials.strips.edge_alignment import DRIFT_COST, best_path
from archive_restore.materials.strips.edge_matching import compare_edges, cut_samples, score_all_pairs
from archive_restore.materials.strips.nodes import HEIGHT_SHARE, LOCAL_WIDTH, EncodedStrip, pack_strip
from archive_restore.materials.strips.page_assembler import PageAssembler, shortlist
from archive_restore.materials.strips.page_features import add_page_features, best_rivals
from archive_restore.materials.strips.straightening import DEPTHS_PX, ROWS_PER_NODE, Edges
from archive_restore.materials.strips.strip_schema import FEATURES, by_name, unknown_features
from archive_restore.materials.strips.tour import best_paths, on_best_tour
from archive_restore.models.descriptors import partner_signs
from archive_restore.settings import AssemblySettings

NODES = 78  # padded with 9 at each end, they make 8 stretches of 12
ROWS = NODES * ROWS_PER_NODE
PADDED_ROWS = 96 * ROWS_PER_NODE
WIDTH_PX = 40
PAPER, INK = 220, 112  # 100 levels apart beyond the paper's grain, which is one unit of ink
NODE_SCORE = 2  # the product of a made-up descriptor with itself, to 0.2%
SEAM_SCORE = NODES * NODE_SCORE
WIDE_WIDTH = 58


@dataclass(frozen=True)
class Cut:
    """What lies along one cut of a page, from its top to its bottom, as the strip on its left has it."""

    local: np.ndarray
    wide: np.ndarray
    edge_ink: np.ndarray
    inner_ink: np.ndarray
    waves_px: np.ndarray


def cut(seed, nodes=NODES):
    """Its descriptors are orthogonal to those of every other seed below 8, at any slip."""
    rng = np.random.default_rng(seed)
    local = np.zeros((nodes, LOCAL_WIDTH))
    local[:, 4 * seed : 4 * seed + 4] = rng.choice([-1, 1], (nodes, 4)) * np.array([45, 45, 45, 46]) / 64
    wide = rng.choice([-1, 1], (nodes, WIDE_WIDTH)) / WIDE_WIDTH**0.5
    rows = np.arange(nodes * ROWS_PER_NODE)
    lines = (rows % 39 >= 20) & (rows % 39 < 30)  # 80 of the 312 rows
    return Cut(local, wide, lines, lines, np.zeros(len(rows)))


def margin(nodes=NODES):
    """Bare paper, of which the encoder can say nothing."""
    inked = cut(0, nodes)
    return Cut(0 * inked.local, inked.wide, inked.edge_ink & False, inked.inner_ink & False, inked.waves_px)


def strip(left, right, width_px=WIDTH_PX, paper=PAPER, upside_down=False):
    """The nodes and detail of the strip between two cuts. Its spine runs down the line x = 0."""
    rows = len(right.waves_px)
    reach_px = width_px / 2 + np.stack([right.waves_px, -left.waves_px[::-1]])
    grey = np.full((2, rows, len(DEPTHS_PX)), paper, np.uint8)
    grey[0, right.edge_ink, :3] = grey[0, right.inner_ink, 3:] = INK
    grey[1, left.edge_ink[::-1], :3] = grey[1, left.inner_ink[::-1], 3:] = INK
    local = np.stack([right.local, left.local[::-1] * partner_signs(LOCAL_WIDTH)])
    wide = np.stack([right.wide, left.wide[::-1] * partner_signs(WIDE_WIDTH)])
    upright = np.zeros((*local.shape[:2], 4))
    upright[0, :, 0] = upright[1, :, 2] = 1
    if upside_down:
        reach_px, grey, local, wide, upright = (part[::-1] for part in (reach_px, grey, local, wide, upright))
    points = np.stack([reach_px[0] + 1j * np.arange(rows), -reach_px[1] + 1j * np.arange(rows)[::-1]])
    return pack_strip(Edges(points, reach_px, grey[..., None].repeat(3, -1)), EncodedStrip(local, wide, upright))


def page(count, first_seed=0, upside_down=()):
    cuts = [margin(), *(cut(first_seed + number) for number in range(count - 1)), margin()]
    return [strip(*pair, upside_down=k in upside_down) for k, pair in enumerate(itertools.pairwise(cuts))]


def edges_of(strips):
    return gather_edges(*zip(*strips, strict=True))


def seam(left_side, right_side, **right_strip):
    """The features of laying two strips side by side, given the cut as each of them has it."""
    edges = edges_of([strip(margin(), left_side), strip(right_side, margin(len(right_side.local)), **right_strip)])
    return by_name(compare_edges(edges, np.array([[0, 3]])).features)[0]


def assert_features(features, tolerance=0.01, **expected):
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel=tolerance, abs=0.01, nan_ok=True)


def test_features_are_written_by_name_into_the_columns_that_the_trees_read():
    features = unknown_features(2)
    by_name(features)["settled_lead"] = 5
    assert np.flatnonzero(features[1] == 5).tolist() == [list(FEATURES).index("settled_lead")]
    assert np.isnan(features).sum() == features.size - 2


def test_the_two_sides_of_one_cut_agree_in_everything():
    ink_rms = (80 / PADDED_ROWS) ** 0.5
    assert_features(
        seam(cut(0), cut(0)),
        score=SEAM_SCORE,
        rigid_score=SEAM_SCORE,
        score_for=SEAM_SCORE,
        score_against=0,
        worst_stretch=3 * NODE_SCORE,  # the first stretch is padding, but for three nodes
        against_share=0,
        slip_px=0,
        drift_px=0,
        wide_similarity=ROWS / PADDED_ROWS,
        ink_continuity=1,
        line_agreement=1,
        shape_agreement=0,  # a straight cut has no shape to agree in
        fine_shape_agreement=0,
        lesser_edge_ink=ink_rms,
        greater_inner_ink=ink_rms,
        score_per_ink=SEAM_SCORE / (4 * ink_rms + 0.05),
        paper_colour_step=0,
        length_step_px=0,
        width_step=0,
    )


def test_two_different_cuts_score_nothing_and_share_only_their_height():
    features = seam(cut(0), cut(1))
    assert_features(features, score=0, rigid_score=0, score_for=0, score_per_ink=0)
    assert features["wide_similarity"] == pytest.approx(HEIGHT_SHARE * ROWS / PADDED_ROWS, abs=0.03)


def test_a_stretch_that_disagrees_counts_against_the_seam():
    left = cut(0).local
    right = cut(0).local
    left[15:51] = 0
    left[27:39, :2] = 1  # the fourth stretch,
    right[15:51] = 0
    right[15:51, :2] = -1  # which meets its opposite at every slip
    features = seam(replace(cut(0), local=left), replace(cut(0), local=right))
    against = -12 * NODE_SCORE
    assert_features(features, score_against=against, worst_stretch=against, against_share=1 / 8)
    assert_features(features, score_for=(NODES - 36) * NODE_SCORE, score=(NODES - 36) * NODE_SCORE + against)


def test_a_slip_is_found_in_nodes_by_the_descriptors_and_to_the_row_by_the_ink():
    whole = cut(0)
    moved = Cut(
        np.roll(whole.local, 2, axis=0),
        whole.wide,
        np.roll(whole.edge_ink, 9),
        np.roll(whole.inner_ink, 9),
        whole.waves_px,
    )
    features = seam(whole, moved)
    assert_features(features, score=SEAM_SCORE - 2 * NODE_SCORE, slip_px=9, drift_px=0, ink_continuity=1)


def test_a_slip_may_drift_along_the_seam_at_a_cost():
    whole = cut(0)
    local = np.insert(whole.local, 39, 0, axis=0)[:NODES]  # the lower half lies one node lower
    ink = np.insert(whole.edge_ink, [39 * ROWS_PER_NODE] * ROWS_PER_NODE, False)[:ROWS]
    features = seam(whole, replace(whole, local=local, edge_ink=ink, inner_ink=ink))
    assert_features(features, score=SEAM_SCORE - NODE_SCORE - DRIFT_COST, drift_px=ROWS_PER_NODE)
    assert features["rigid_score"] < 0.7 * SEAM_SCORE


def test_the_best_path_moves_only_where_that_pays():
    scores = np.array([[0, 7, 0], [0, 0, 3], [0, 0, 3.0]])
    path, total = best_path(scores, 2.0)
    assert (path.tolist(), total) == ([1, 2, 2], 11)
    path, total = best_path(scores, 7.0)
    assert (path.tolist(), total) == ([1, 1, 1], 7)


def test_ink_on_one_side_only_is_the_greater_and_continues_nothing():
    features = seam(cut(0), replace(margin(), local=cut(0).local))
    ink_rms = (80 / PADDED_ROWS) ** 0.5
    assert_features(features, lesser_edge_ink=0, lesser_inner_ink=0, ink_continuity=0, line_agreement=0)
    assert_features(features, greater_edge_ink=ink_rms, greater_inner_ink=ink_rms)


def test_lines_of_text_agree_where_no_ink_reaches_the_cut():
    features = seam(*[replace(cut(0), edge_ink=margin().edge_ink)] * 2)
    edge_ink = ((PAPER - INK) / 3 - GRAIN_LEVELS) / 100  # the deepest of the edge's three depths is inked
    assert_features(features, line_agreement=1, greater_edge_ink=edge_ink * (80 / PADDED_ROWS) ** 0.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_waves_of_a_cut_must_fit_each_other(sign):
    wavelength_px = 52
    waves_px = 2 * np.sin(2 * np.pi * np.arange(ROWS) / wavelength_px)
    features = seam(replace(cut(0), waves_px=waves_px), replace(cut(0), waves_px=sign * waves_px / 2))
    kept, lost = (np.exp(-2 * (np.pi * sigma_px / wavelength_px) ** 2) for sigma_px in (5, 25))  # by the two blurs
    rms_px = 2 * (kept - lost) * (ROWS / PADDED_ROWS / 2) ** 0.5
    assert_features(features, 0.05, shape_agreement=sign, fine_shape_agreement=sign)
    assert_features(features, 0.05, greater_waves_px=rms_px, lesser_waves_px=rms_px / 2)


def test_steps_in_paper_length_and_width():
    features = seam(cut(0), cut(0, NODES - 4), width_px=2 * WIDTH_PX, paper=PAPER - 10)
    assert_features(features, paper_colour_step=30, length_step_px=4 * ROWS_PER_NODE, width_step=np.log(2))


def test_all_pairs_are_scored_and_each_edge_is_listed_with_its_best():
    scores = score_all_pairs(edges_of(page(3)), np.arange(6))
    assert scores == pytest.approx(scores.T)
    assert [scores[0, 3], scores[2, 5], scores[0, 5]] == pytest.approx([SEAM_SCORE, SEAM_SCORE, 0], rel=0.01)
    ruled_out = np.where(np.eye(3)[[2, 1, 0]] + np.eye(3) > 0, -np.inf, 1)
    assert shortlist(ruled_out).tolist() == [[0, 1], [1, 2]]


def test_the_samples_of_a_true_seam_are_inked_and_mirror_each_other():
    edges = edges_of(page(2))
    samples = cut_samples(edges, compare_edges(edges, np.array([[0, 3]])))
    assert (samples.grey == samples.grey[..., ::-1]).all()
    assert samples.grey[0, 0, 16, 12] == pytest.approx(INK, abs=1)
    assert samples.alike[0, 0] == pytest.approx(8 * NODE_SCORE, rel=0.01)


def test_an_edges_best_rival_is_its_best_other_seam_or_the_edge_of_the_page():
    pairs = np.array([[0, 3], [0, 5], [2, 5], [0, 7]])
    offers = np.array([[9.0, 9], [7, 7], [8, 8], [-2, -2]])
    assert best_rivals(pairs, offers).tolist() == [[7, 0], [9, 8], [0, 7], [9, 0]]


def page_features(strips, pairs, scores=None, linked=()):
    edges = edges_of(strips)
    chains = Chains(edges)
    chains.link(compare_edges(edges, np.array(linked, int).reshape(-1, 2)))
    seams = compare_edges(edges, np.array(pairs))
    free_scores = np.full((len(edges), len(edges)), -np.inf)
    if scores:
        by_name(seams.features)["score"] = scores
    free_scores[tuple(seams.pairs.T)] = free_scores[tuple(seams.pairs.T[::-1])] = by_name(seams.features)["score"]
    add_page_features(seams, edges, chains, free_scores[np.ix_(chains.free_edges(), chains.free_edges())])
    return by_name(seams.features)


def test_a_rival_with_a_better_partner_of_its_own_is_no_rival():
    first, _, _ = page_features(page(3), [[0, 3], [0, 5], [2, 5]], scores=[50, 45, 100])
    assert_features(first, lesser_lead=50 - 45, greater_lead=50, settled_lead=50)
    assert_features(first, lesser_prominence=(50 - 45) / 5, greater_prominence=50 / 5)
    first, _ = page_features(page(3), [[0, 3], [0, 5]], scores=[50, 45])
    assert_features(first, settled_lead=50 - 45)


def test_a_seam_between_loose_strips_has_no_usual_score():
    (features,) = page_features(page(3), [[0, 3]])
    assert_features(features, smaller_size=1, larger_size=1, score_over_usual=np.nan, shape_over_usual=np.nan)
    assert_features(features, free_edges=6, free_share=4 / 5, orphan_share=2 / 5)  # of 4 inked edges, and one to spare
    assert_features(features, page_line_agreement=1, same_way_up=np.arcsinh(2) ** 2)


def test_a_seam_knows_the_chains_that_it_would_join():
    (features,) = page_features(page(4), [[4, 7]], linked=[[0, 3], [2, 5]])
    assert_features(features, smaller_size=1, larger_size=3, free_edges=4, free_share=2 / 7, orphan_share=0)
    assert_features(features, page_width=4 * WIDTH_PX / ROWS, narrower_width=WIDTH_PX / ROWS)
    assert_features(features, score_over_usual=SEAM_SCORE / (SEAM_SCORE + 10), shape_over_usual=0)
    assert_features(features, same_way_up=np.arcsinh(6) * np.arcsinh(2))
    assert [name for name in FEATURES if np.isnan(features[name])] == ["network"]


def test_two_right_edges_would_stand_one_strip_on_its_head():
    (features,) = page_features(page(3), [[0, 2]])
    assert_features(features, same_way_up=-(np.arcsinh(2) ** 2))


class ByScore:
    """A join scorer that is sure of a seam with half the full score, and of no other."""

    def __call__(self, evidence, rows):
        return np.where(by_name(evidence.features)["score"][rows] > SEAM_SCORE / 2, 0.99, 0.001)

    def reasons(self, features):
        return np.zeros((len(features), 3))


def assembler_of(strips, layout=None, wrong=(), banned=()):
    nodes, details = zip(*strips, strict=True)
    constraints = np.array([(a, b, False, np.nan, np.nan) for a, b in wrong] + list(banned), CONSTRAINT)
    count = len(strips)
    batch = FragmentBatch(nodes, details, np.full(count, -1), np.zeros((count, 2)), count, 1, constraints)
    return PageAssembler(batch, layout or loose_layout(batch.counts), ByScore(), AssemblySettings())


def assemble(assembler):
    """The pairs of strips that it joins."""
    assembler.add_candidates(np.empty(0))
    assembler.join(sure_only=False)
    assembler.finish()
    joins = assembler.joins()
    return sorted(joins[joins["used"]][["a", "b"]].tolist())


def test_strips_are_merged_into_upright_pages_whichever_way_up_they_came():
    assembler = assembler_of(page(4, upside_down=(0, 2)) + page(2, first_seed=3))
    assert assemble(assembler) == [(0, 1), (1, 2), (2, 3), (4, 5)]
    layout = assembler.layout
    assert layout.members(0).tolist() == [0, 1, 2, 3]
    assert layout.rotations == pytest.approx([-1, 1, -1, 1, 1, 1], abs=1e-6)
    centres = layout.rotations * assembler.edges.centres + layout.translations
    assert np.diff(centres[:4]) == pytest.approx([WIDTH_PX] * 3, abs=1e-3)
    assert layout.free.sum() == 4 * NODES  # the margins of two pages


def test_a_wrong_verdict_splits_a_page_and_a_later_round_goes_on_from_the_layout():
    first = assembler_of(page(4), wrong=[(2, 1)])
    assert assemble(first) == [(0, 1), (2, 3)]
    second = assembler_of(page(4), first.layout)
    assert second.chains.free_edges().tolist() == [1, 2, 5, 6]
    assert assemble(second) == [(1, 2)]
    assert second.layout.members(0).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(("translation", "joins"), [(WIDTH_PX, [(1, 2)]), (-WIDTH_PX, [(0, 1), (1, 2)])])
def test_a_banned_pose_parts_two_strips_on_that_side_only(translation, joins):
    assert assemble(assembler_of(page(3), banned=[(0, 1, False, 1, translation)])) == joins


def test_strips_held_apart_take_nothing_between_them_and_are_not_moved():
    layout = loose_layout(np.full(4, 2 * NODES))
    layout.lay_against(0, 2, (1, 2 * WIDTH_PX + 3))
    assert assemble(assembler_of(page(4), layout)) == [(2, 3)]
    assert layout.translations[2] - layout.translations[0] == pytest.approx(2 * WIDTH_PX + 3)


def test_the_tour_gives_up_the_likeliest_seam_for_two_that_are_likelier_together():
    pairs = np.array([[0, 3], [0, 5], [3, 6], [2, 7]])
    toured = on_best_tour(pairs, np.array([0.95, 0.9, 0.9, 0.1]), np.arange(8) ^ 1, threshold=0.9)
    assert toured.tolist() == [False, True, True, False]


def test_the_tour_opens_a_ring_at_its_weakest_seam_even_through_a_chain():
    far_ends = np.array([-1, 2, 1, -1, 5, 4])  # strips 0 and 1 are one chain
    assert best_paths(np.array([[2, 5], [1, 4]]), np.array([3.0, 4]), far_ends).tolist() == [False, True]


@given(st.randoms(use_true_random=False))
def test_the_tour_is_the_best_set_of_paths_and_closes_no_ring(random):
    far_ends = np.arange(8) ^ 1
    ends = np.array(
        random.sample([pair for pair in itertools.combinations(range(8), 2) if pair[0] // 2 != pair[1] // 2], 9)
    )
    gains = np.array([random.randint(1, 50) for _ in ends], float)

    def allowed(chosen):
        strips = list(range(4))
        for a, b in ends[chosen] // 2:
            if strips[a] == strips[b]:
                return False
            strips = [strips[a] if label == strips[b] else label for label in strips]
        return len(np.unique(ends[chosen])) == ends[chosen].size

    subsets = (list(chosen) for size in (1, 2, 3) for chosen in itertools.combinations(range(9), size))
    found = np.flatnonzero(best_paths(ends, gains, far_ends))
    assert allowed(found) and gains[found].sum() == max(gains[chosen].sum() for chosen in subsets if allowed(chosen))
