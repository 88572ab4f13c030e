"""A verdict followed by its undo gives the very same placements.csv, whatever came before it or between the two."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.pipeline import apply_verdicts
from archive_restore.results.stored_result import last_metadata
from archive_restore.review.review_session import ReviewSession
from archive_restore.verdicts import neighbourhoods
from archive_restore.verdicts.resolve import GivenVerdict


class Reviewer:
    def __init__(self, source, folder, seed=0):
        self.folder = shutil.copytree(source, folder)
        self.session = ReviewSession(Archive(self.folder / "archive"))
        self.rng = np.random.default_rng(seed)

    def placements(self):
        api.export(self.folder / "archive", self.folder / "out", pictures=False)
        return (self.folder / "out/placements.csv").read_bytes()

    def placed(self):
        """All that placements.csv is made from. It is quicker to read."""
        return self.session.view.result.fragments.placed.tobytes()

    def give(self, verdict):
        assert len(self.session.judge([verdict], "Ana").verdicts) == 1
        return verdict

    def undo(self, verdict):
        self.give(GivenVerdict(verdict.a, verdict.b, "undo", verdict.who))

    def on_a_join(self, answer, among=None):
        rows = self.session.view.result.joins.rows
        made = rows[rows["used"]]
        join = self.rng.choice(made if among is None else made[np.isin(made["a"], among)])
        return GivenVerdict(int(join["a"]), int(join["b"]), answer, who=str(self.rng.integers(10**9)))

    def any_verdict(self, kind):
        if kind in ("right", "wrong", "never"):
            return self.on_a_join(kind)
        a, b = self.rng.choice(self.session.view.fragments.ids, 2, replace=False).tolist()
        far_away = (np.exp(2j * np.pi * self.rng.random()), 6000 + 0j)
        return GivenVerdict(a, b, "right", kind, far_away if kind == "placed" else None, any_pose=True)


@pytest.mark.parametrize(("source", "seed"), [("restored", 0), ("restored", 1), ("shredded", 0)])
def test_any_verdict_is_undone_exactly_among_others_and_in_any_order(source, seed, request, tmp_path):
    reviewer = Reviewer(request.getfixturevalue(source), tmp_path / "set", seed)
    as_run = (reviewer.folder / "out/placements.csv").read_bytes()
    states = [reviewer.placed()]
    given = []
    for kind in reviewer.rng.permutation(["right", "wrong", "never", "placed", "neighbours"]).tolist():
        given.append(reviewer.give(reviewer.any_verdict(kind)))
        states.append(reviewer.placed())
    assert len(set(states)) > 3

    reviewer.undo(given[-1])
    assert reviewer.placed() == states[-2]
    for verdict in given[:-1]:  # the oldest first
        reviewer.undo(verdict)
    assert reviewer.placements() == as_run and api.status(reviewer.folder / "archive").up_to_date


def test_the_order_of_verdicts_makes_no_difference(restored, tmp_path):
    one = Reviewer(restored, tmp_path / "one")
    other = Reviewer(restored, tmp_path / "other")
    verdicts = [one.on_a_join("never") for _ in range(4)]
    for verdict in verdicts:
        one.give(verdict)
    other.session.judge(verdicts[::-1], "Ana")
    assert one.placements() == other.placements() != (restored / "out/placements.csv").read_bytes()


@pytest.mark.parametrize("source", ["restored", "shredded"])
def test_runs_between_verdicts_and_their_undos_spoil_nothing(source, request, tmp_path):
    reviewer = Reviewer(request.getfixturevalue(source), tmp_path / "set")
    archive = reviewer.folder / "archive"
    steps = []
    for runs_after in (False, True, True):
        before = reviewer.placements()
        steps.append((reviewer.give(reviewer.on_a_join("never")), before))
        if runs_after:
            assert api.run(archive, workers=1)
            reviewer.session.refresh()
    api.gc(archive, idle_minutes=0)
    for verdict, before in reversed(steps):
        reviewer.undo(verdict)
        assert reviewer.placements() == before
        assert last_metadata(Archive(archive))["used"] == reviewer.session.view.result.joins.rows["used"].sum()
    assert api.status(archive).up_to_date


def test_a_verdict_that_came_before_a_run_on_other_scans_is_lifted_by_solving_again(restored, tmp_path):
    reviewer = Reviewer(restored, tmp_path / "set")
    verdict = reviewer.give(reviewer.on_a_join("never"))
    ends = [reviewer.session.view.member(f"f{end:016x}") for end in (verdict.a, verdict.b)]
    files = {reviewer.session.view.fragments.scans(member)[0].file for member in ends}
    other = next(scan.name for scan in sorted((reviewer.folder / "scans").iterdir()) if scan.name not in files)
    api.remove([other], reviewer.folder / "archive")
    api.run(reviewer.folder / "archive", workers=1)
    reviewer.session.refresh()
    assert not Archive(reviewer.folder / "archive").under("result/earlier")
    reviewer.undo(verdict)
    a, b = (reviewer.session.view.member(f"f{end:016x}") for end in (verdict.a, verdict.b))
    assert b in reviewer.session.view.joined_to(a)


def test_a_verdict_solves_nothing_for_the_sake_of_unrelated_ones(restored, tmp_path, monkeypatch):
    monkeypatch.setattr(neighbourhoods, "LEAST_CANDIDATE", 0.5)  # the photographs' borders are faint candidates
    reviewer = Reviewer(restored, tmp_path / "set")
    placed = reviewer.session.view.fragments.placed
    first, second, _ = (placed["id"][placed["assembly"] == label] for label in np.unique(placed["assembly"]))
    reviewer.give(reviewer.on_a_join("never", among=first))
    solved = []
    solve = apply_verdicts.solve_neighbourhood
    monkeypatch.setattr(apply_verdicts, "solve_neighbourhood", lambda *given: solved.append(given[1]) or solve(*given))
    verdict = reviewer.give(reviewer.on_a_join("never", among=second))
    reviewer.undo(verdict)
    reviewer.give(replace(verdict, verdict="right"))  # the result agrees with it already
    assert [excerpt.placed["id"].tolist() for excerpt in solved] == [second.tolist()]
