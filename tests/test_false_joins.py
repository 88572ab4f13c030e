"""Loops, decoys and the joins that they leave standing."""

import networkx
import numpy as np
import pytest
from scipy.special import expit
from support import PHOTOS, assemblies, restore, table

from archive_restore import api
from archive_restore.archive.tables import JOIN, PLACEMENT
from archive_restore.assembly.correction import Correction, fit_correction
from archive_restore.cli.summaries import say_exported
from archive_restore.clustering.loops import on_loops
from archive_restore.geometry.relief import Relief
from archive_restore.materials.registry import material_named
from archive_restore.results.confirmation import confirm, count_false
from archive_restore.results.vetting import vet
from archive_restore.settings import AssemblySettings, SimulationSettings
from archive_restore.stages.decoys import TRIED_SEAM, without_turned_over

TRIANGLE = [(0, 1, 0.999), (1, 2, 0.998), (0, 2, 0.998)]


def pieces(count=300, material="torn"):
    placed = np.zeros(count, PLACEMENT)
    placed["id"] = placed["reverse_side"] = np.arange(count)
    placed["material"] = material_named(material).code
    return placed


def made(joins):
    rows = np.zeros(len(joins), JOIN)
    rows["a"], rows["b"], rows["probability"] = zip(*joins, strict=True)
    rows["used"] = True
    return rows


def taken_back(rows, placed=None, correction=Correction(), is_new=True):  # noqa: B008
    placed = pieces() if placed is None else placed
    as_made = confirm(rows, placed)
    corrections = {placed["material"][0]: correction}
    bridges = vet(as_made, np.full(len(as_made.bridges), is_new), placed, corrections, AssemblySettings()).bridges
    return bridges[["a", "b"]][~bridges["used"]].tolist()


@pytest.mark.parametrize("edges", [0, 30, 60, 120])
def test_the_edges_on_no_loop_are_those_that_networkx_finds(edges):
    graph = networkx.gnm_random_graph(60, edges, seed=edges)
    a, b = np.array(list(graph.edges), int).reshape(-1, 2).T
    bridges = ~on_loops(60, a, b)
    assert set(map(frozenset, zip(a[bridges], b[bridges], strict=True))) == set(map(frozenset, networkx.bridges(graph)))


@pytest.mark.parametrize("overconfidence", [0, 2])
def test_decoys_show_how_overconfident_a_classifier_is(overconfidence):
    rng = np.random.default_rng(0)
    stated = rng.uniform(-2, 6, 4000)
    of_decoys = rng.uniform(-2, 6, 4000)
    of_decoys = of_decoys[rng.random(4000) > expit(of_decoys - overconfidence)]  # as many as are false
    is_decoy = np.arange(4000 + len(of_decoys)) >= 4000

    correction = fit_correction(expit(np.concatenate([stated, of_decoys])), is_decoy, 1000, is_complete=False)

    asked = np.array([0.0, 2.0, 4.0])
    assert correction.of_joins(expit(asked)) == pytest.approx(expit(asked - overconfidence), abs=0.04)
    assert (correction.lowered(expit(asked)) <= expit(asked)).all()


def test_a_doubtful_pair_is_taken_back_unless_it_is_locked_old_or_of_a_material_with_no_decoys():
    rows = made([(0, 1, 0.93)])
    assert taken_back(rows) == [(0, 1)]
    assert taken_back(made([(0, 1, 0.985)])) == []
    assert taken_back(rows, is_new=False) == []
    assert taken_back(rows, pieces(material="strips")) == []
    rows["locked"] = True
    assert taken_back(rows) == []


def test_a_pair_stays_if_it_stands_far_clear_of_every_decoy():
    rows = made([(0, 1, 0.96)])
    assert taken_back(rows, correction=Correction(decoys=2, likeliest_decoy=0.01)) == []
    assert taken_back(rows, correction=Correction(decoys=2, likeliest_decoy=0.3)) == [(0, 1)]


def test_the_surest_pairs_stay_while_a_hundredth_are_expected_to_be_false():
    rows = made([(2 * k, 2 * k + 1, 0.999) for k in range(20)] + [(100, 101, 0.9), (102, 103, 0.8)])
    assert taken_back(rows) == [(102, 103)]
    assert len(taken_back(rows, correction=Correction(shift=4, decoys=100))) == 22


def test_confirmed_joins_make_room_for_a_doubtful_piece_of_their_own_but_not_for_a_stray_pair():
    ring = [(k, (k + 1) % 200, 0.9999 - k / 1e6) for k in range(200)]
    assert taken_back(made([*ring, (0, 200, 0.8), (250, 251, 0.9)])) == [(250, 251)]


def test_a_doubtful_decision_is_not_confirmed_by_its_own_loop_if_a_decoy_came_near():
    rows = made([*TRIANGLE, (0, 3, 0.8), (1, 3, 0.8)])
    assert taken_back(rows, correction=Correction(decoys=9, likeliest_decoy=0.75)) == [(0, 3), (1, 3)]
    assert taken_back(rows, correction=Correction(decoys=9, likeliest_decoy=0.3)) == []
    assert taken_back(np.concatenate([rows, made([(1, 4, 0.99), (3, 4, 0.99)])])) == []


def test_the_two_sides_of_a_join_are_no_loop_and_count_once():
    placed = pieces(4)
    placed["reverse_side"] = [3, 2, 1, 0]
    rows = made([(0, 1, 0.9), (2, 3, 0.9)])
    assert count_false(confirm(rows, placed), placed) == (pytest.approx(0.1), 1)
    assert taken_back(rows, placed) == [(0, 1), (2, 3)]


def test_a_decoy_does_not_count_for_fitting_the_back_of_a_true_neighbour():
    seams = np.array([(0, 1, False, 0.99), (0, 2, True, 0.9), (0, 1, True, 0.3), (0, 3, True, 0.2)], TRIED_SEAM)
    assert without_turned_over(seams, np.array([-1, 2, 1, -1])).tolist() == seams[[0, 2, 3]].tolist()


def test_a_mirrored_slab_has_the_same_fracture_face():
    contour = 30 + 20j + 15 * np.exp(1j * np.linspace(0, 6.2, 60))
    relief = Relief(contour, np.random.default_rng(0).normal(size=(60, 24)))
    mirrored_outline = (49 - contour.conj())[::-1]
    assert relief.mirrored(50).along(mirrored_outline, 1)[::-1] == pytest.approx(relief.along(contour, 1), abs=1e-4)


@pytest.mark.usefixtures("shared_workers")
def test_a_sheet_in_two_joins_unless_decoys_discredit_it_and_then_a_verdict_does(tmp_path, monkeypatch, capsys):
    api.simulate(PHOTOS[:1], tmp_path, SimulationSettings(pieces=(2, 2), longest_side_px=160))
    done = restore(tmp_path).exported
    say_exported(done)
    assert (done.joins, done.decoys) == (1, 2)
    assert done.expected_false_share <= 0.01
    assert api.status(tmp_path / "archive").expected_false_share == done.expected_false_share
    assert api.results(tmp_path / "archive").expected_false_share == done.expected_false_share
    assert "expected to be false, going by 2 mirrored decoys" in capsys.readouterr().out
    assert "expected to be false" in (tmp_path / "out/index.html").read_text()

    monkeypatch.setattr("archive_restore.pipeline.false_joins.fit_correction", lambda *_: Correction(0.1, 0, 2))
    api.restore(tmp_path / "scans", tmp_path / "doubted", tmp_path / "out", pictures=False)
    (question,) = table(tmp_path / "out/questions.csv")
    (row,) = table(tmp_path / "out/joins.csv")
    assert len(assemblies(tmp_path / "out")) == 2
    assert row["used"] == "0"
    assert 0.5 < float(row["probability"]) < 0.9

    (tmp_path / "answers.csv").write_text(f"a,b,verdict\n{question['a']},{question['b']},right\n")
    api.verdicts(tmp_path / "answers.csv", tmp_path / "doubted")
    status = api.status(tmp_path / "doubted")
    assert (status.joins, status.expected_false_share) == (1, 0)
