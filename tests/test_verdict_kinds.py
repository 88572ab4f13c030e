"""What each kind of verdict means, and what comes of several reviewers' answers."""

import csv
import shutil

import numpy as np
import pytest
from support import PHOTOS, assemblies, restore, table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.archive.locations import open_folder
from archive_restore.archive.sealed_json import numbered_name, seal
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.cli.summaries import say_judged
from archive_restore.errors import CatalogueError, VerdictError
from archive_restore.readers.verdict_table import read_verdicts
from archive_restore.review.review_session import ReviewSession
from archive_restore.settings import SimulationSettings
from archive_restore.verdicts.resolve import GivenVerdict

FAR_AWAY = "angle=30 x=4000 y=-250.5"


def give(folder, *rows, who="Ana"):
    """Each row is `a, b, verdict`, and perhaps a pose."""
    with (folder / "answers.csv").open("w", newline="") as stream:
        csv.writer(stream).writerows([("a", "b", "verdict", "pose"), *rows])
    done = api.verdicts(folder / "answers.csv", folder / "archive", who=who)
    api.export(folder / "archive", folder / "out", pictures=False)
    return done


def made_join(folder):
    row = next(row for row in table(folder / "out/questions.csv") if row["used"] == "1")
    return row["a"], row["b"], row["pose"]


def join_row(folder, a, b):
    return next((row for row in table(folder / "out/joins.csv") if {row["a"], row["b"]} == {a, b}), {"used": "0"})


def states(folder):
    return [row["state"] for row in table(folder / "out/verdicts.csv")]


def placements(folder):
    return (folder / "out/placements.csv").read_bytes()


def strangers(folder):
    rows = table(folder / "out/placements.csv")
    return rows[0]["fragment"], rows[-1]["fragment"]


def pose_between(folder, a, b):
    """From the scan of `b` to that of `a`, as placements.csv has it."""
    rows = {row["fragment"]: row for row in table(folder / "out/placements.csv")}
    assert rows[a]["assembly"] == rows[b]["assembly"]
    fixed, moved = (
        np.array([*([float(rows[end][f"m{i}{j}"]) for j in range(3)] for i in range(2)), [0, 0, 1]]) for end in (a, b)
    )
    matrix = np.linalg.solve(fixed, moved)
    return np.degrees(np.arctan2(matrix[1, 0], matrix[0, 0])), matrix[0, 2], matrix[1, 2]


def test_wrong_is_about_its_pose_and_never_about_all(own_result):
    a, b, pose = made_join(own_result)
    before = placements(own_result)
    give(own_result, (a, b, "wrong", FAR_AWAY))
    assert placements(own_result) == before and join_row(own_result, a, b)["verdict"] == ""
    assert give(own_result, (a, b, "right", pose)).stored == 1
    assert placements(own_result) == before and states(own_result) == ["holds", "holds"]
    with pytest.raises(VerdictError, match="never contradicts the right of Ana"):
        give(own_result, (a, b, "never"))
    give(own_result, (a, b, "undo"), (a, b, "never", pose))
    assert join_row(own_result, a, b)["used"] == "0" and states(own_result) == ["holds", "", "", "holds"]
    assert api.verdicts(own_result / "out/verdicts.csv", own_result / "archive").stored == 0


def test_a_pair_that_was_wrong_in_one_pose_can_be_joined_in_its_true_one(own_result):
    a, b, _ = made_join(own_result)
    give(own_result, (a, b, "wrong", FAR_AWAY))
    shutil.rmtree(own_result / "out")
    archive = Archive(own_result / "archive")
    archive.commit({}, archive.under("result"))
    restore(own_result, workers=1)
    assert join_row(own_result, a, b)["used"] == "1" and states(own_result) == ["holds"]


@pytest.mark.parametrize("source", ["restored", "shredded"])
def test_a_table_places_a_piece_exactly_and_placing_it_again_moves_it(source, request, tmp_path):
    folder = shutil.copytree(request.getfixturevalue(source), tmp_path / "set")
    a, b = strangers(folder)  # of the strips, the last is blank
    give(folder, (a, b, "right", FAR_AWAY))
    first = placements(folder)
    assert pose_between(folder, a, b) == pytest.approx((30, 4000, -250.5), abs=0.01)
    assert table(folder / "out/verdicts.csv")[0]["pose"].startswith("angle=30.000000 x=4000.000 y=-250.500")
    file = next(row["file"] for row in table(folder / "out/placements.csv") if row["fragment"] == b)
    assert file not in [row["file"] for row in table(folder / "out/set_aside.csv")]

    give(folder, (a, b, "right", "angle=30 x=4001 y=-250.5"))
    assert pose_between(folder, a, b) == pytest.approx((30, 4001, -250.5), abs=0.01)
    assert states(folder) == ["", "holds"]
    give(folder, (a, b, "undo"))
    assert placements(folder) == first


def test_right_with_no_pose_locks_no_guess_and_wrong_with_none_means_never(own_result, capsys):
    a, b = strangers(own_result)
    before = assemblies(own_result / "out")
    done = give(own_result, (a, b, "right", "any"))
    say_judged(done)
    assert "Needs placing" in capsys.readouterr().out and len(done.unmet) == 1
    assert assemblies(own_result / "out") == before and states(own_result) == ["needs placing"]
    assert give(own_result, (a, b, "wrong", "any"), who="Ben").disputed == done.unmet


def test_a_lock_that_cannot_be_made_is_not_said_to_hold(own_result):
    a, b, _ = made_join(own_result)
    done = give(own_result, (a, b, "right", "angle=0 x=0 y=0"))  # one on top of the other
    assert len(done.unmet) == 1 and states(own_result) == ["not met"]


def test_every_answer_is_stored_and_a_disagreement_is_shown_and_locks_nothing(own_result, capsys):
    a, b, pose = made_join(own_result)
    before = placements(own_result)
    for who in ("Ana", "=Ben"):
        assert give(own_result, (a, b, "right"), who=who).stored == 1
    done = give(own_result, (b, a, "wrong"), who="Cy")
    say_judged(done)
    assert "Disputed" in capsys.readouterr().out and states(own_result) == ["disputed"] * 3
    assert join_row(own_result, a, b)["used"] == "0"
    assert api.verdicts(own_result / "out/verdicts.csv", own_result / "archive").stored == 0

    done = give(own_result, (a, b, "undo"), who="Di")
    assert (done.stored, len(done.not_lifted)) == (0, 1)
    give(own_result, (a, b, "undo"), who="cy")
    assert states(own_result) == ["holds", "holds", "", ""] and placements(own_result) == before
    assert {row["pose"] for row in table(own_result / "out/verdicts.csv")} == {pose, ""}


def test_a_verdict_on_one_side_is_about_the_same_seam_on_the_other(tmp_path):
    settings = SimulationSettings(pieces=(5, 5), longest_side_px=300, plates="blue", two_sided=True)
    api.simulate(PHOTOS[:1], tmp_path, settings)
    restore(tmp_path, workers=1)
    before = placements(tmp_path)
    session = ReviewSession(Archive(tmp_path / "archive"))
    result = session.view.result
    ends = [result.joins.a[0], result.joins.b[0]]
    for who, answer, (a, b) in (("Ana", "right", ends), ("Ben", "wrong", result.fragments.reverse_sides[ends[::-1]])):
        (shown,) = result.pair_poses.as_they_lie(np.array([a]), np.array([b]))
        pose = (shown["rotation"], shown["translation"])
        session.judge([GivenVerdict(*result.fragments.ids[[a, b]].tolist(), answer, pose=pose)], who)
    api.export(tmp_path / "archive", tmp_path / "out", pictures=False)
    assert states(tmp_path) == ["disputed", "disputed"] and ends[1] not in session.view.joined_to(ends[0])
    assert api.verdicts(tmp_path / "out/verdicts.csv", tmp_path / "archive").stored == 0
    give(tmp_path, (*(result.fragments.name(end) for end in ends), "undo"), who="Ben")
    assert placements(tmp_path) == before


def test_an_undo_of_format_2_lifts_anyones_verdict(tmp_path):
    folder = open_folder(tmp_path)
    said = [(1, "wrong", "Ana"), (1, "undo", "Ben"), (3, "wrong", "Ana")]
    verdicts = [{"a": a, "b": a + 1, "verdict": answer, "who": who, "when": ""} for a, answer, who in said]
    folder.create(numbered_name("verdicts", 0), seal({"verdicts": verdicts}))
    assert [(verdict.a, verdict.pose) for verdict in VerdictLog(folder).standing()] == [(3, ())]


@pytest.mark.parametrize("pose", ["left", "angle=1 x=2", "angle=1 x=2 y=3 zoom=0", "angle=1 x=2 y=99999999"])
def test_a_pose_that_cannot_be_read_is_named_with_its_row(pose):
    with pytest.raises(CatalogueError, match="row 2: the pose"):
        read_verdicts("v.csv", f"a,b,verdict,pose\n1,2,right,{pose}".encode())
