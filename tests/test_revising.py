"""What a run or a verdict keeps of the last result: placements, joins, and what is overturned."""

from types import SimpleNamespace

import numpy as np
import pytest

from archive_restore.archive.locations import open_folder
from archive_restore.archive.segments import Segments
from archive_restore.archive.tables import FRAGMENT, JOIN
from archive_restore.archive.verdict_log import Verdict
from archive_restore.clustering.labelling import members_of
from archive_restore.geometry.sectors import ALL_FREE
from archive_restore.results import join_store
from archive_restore.results.carry_over import Breakage, carry_over, final_placements, no_breakage, still_hold
from archive_restore.results.joins import among, count_used, current_joins
from archive_restore.results.pair_poses import PairPoses
from archive_restore.results.run_state import loose_state
from archive_restore.results.verdicts_in_force import VerdictsInForce, constraints_not_in
from archive_restore.stages import merge_joins
from archive_restore.verdicts.origin import outstanding
from archive_restore.verdicts.overturning import NOBODY, overturn, rulings_on_joins


def inventory_of(ids):
    """Fragments of 100 px a side."""
    stored = np.zeros(len(ids), FRAGMENT)
    stored["id"] = ids
    stored["area_px"] = 100**2
    stored["centre"] = 50 + 50j
    return SimpleNamespace(
        ids=stored["id"],
        straightenings={},
        batches=SimpleNamespace(fragments=stored),
        live=np.arange(len(ids)),
        materials=np.zeros(len(ids), int),
    )


def loose(ids):
    return loose_state(inventory_of(ids), np.ones(len(ids)), np.full(len(ids), -1), np.zeros((len(ids), 2), complex))


def result_of(*assemblies):
    """The placements of a first run. Each fragment lies 100 px times its id to the right, with no free outline."""
    ids = sorted(fragment for members in assemblies for fragment in members)
    state = loose(ids)
    for members in assemblies:
        state.assembly_of[np.isin(ids, members)] = ids.index(min(members))
    state.placed["translation"] = 100 * np.array(ids)
    state.placed["free"] = 0
    return final_placements(state, state.assembly_of, state.placed[:0], run=1)


def joins_of(used=(), unused=(), locked=()):
    """From rows of `a, b, probability`."""
    rows = [*locked, *used, *unused]
    joins = np.zeros(len(rows), JOIN)
    joins[["a", "b", "probability"]] = rows
    joins["used"][: len(locked) + len(used)] = True
    joins["locked"][: len(locked)] = True
    return joins


def pairs(table):
    return table[["a", "b"]].tolist()


def groups(ids, labels):
    return sorted(ids[members].tolist() for members in members_of(labels))


def verdict(a, b, answer, translation=None):
    pose = () if translation is None else (1.0, 0.0, float(translation), 0.0)
    return Verdict(a, b, answer, "reviewer", "", pose=pose)


def test_untouched_assemblies_carry_over_as_they_were_and_only_new_fragments_are_unsettled():
    before = result_of([1, 2], [4])
    state = loose([1, 2, 3, 4])
    unsettled = carry_over(state, before, no_breakage(3))
    assert unsettled.tolist() == [False, False, True, False]
    assert state.assembly_of.tolist() == [0, 0, 2, 3]
    assert state.placed[[0, 1, 3]].tobytes() == before.tobytes()


def test_an_assembly_that_lost_a_fragment_keeps_the_poses_of_its_parts_and_searches_again():
    before = result_of([1, 2, 3, 4], [5, 6])
    state = loose([1, 2, 4, 5, 6])
    unsettled = carry_over(state, before, Breakage(np.array([0, 0, 1, 2, 3, 3]), np.zeros(6, bool)))
    assert groups(state.placed["id"], state.assembly_of) == [[1, 2], [4], [5, 6]]
    assert unsettled.tolist() == [True, True, True, False, False]
    assert state.placed["translation"].tolist() == [100, 200, 0, 500, 600]
    assert (state.placed["free"][:, 0] == ALL_FREE).tolist() == unsettled.tolist()


@pytest.mark.parametrize("field", ["scale", "material", "reverse_side"])
def test_a_placement_does_not_hold_for_a_fragment_that_is_taken_otherwise_now(field):
    state = loose([1, 2])
    state.placed[field][0] = 2
    assert still_hold(state, result_of([1, 2, 3])).tolist() == [False, True, False]


def test_only_a_changed_assembly_gets_a_new_id_and_date():
    before = result_of([1, 2], [3])
    state = loose([1, 2, 3, 4])
    state.assembly_of[:] = [0, 0, 2, 2]
    after = final_placements(state, state.assembly_of, before, run=2)
    assert (after["assembly"][:3] == before["assembly"]).tolist() == [True, True, False]
    assert after["run"].tolist() == [1, 1, 2, 2]


def test_the_merged_table_has_each_pairs_latest_row_that_is_still_true():
    placed = result_of([1, 2, 3], [4], [5])
    changed_in = np.array([2, 2, 2, 0, 0])
    carried = joins_of(used=[(1, 2, 0.75), (3, 4, 0.9)], unused=[(4, 5, 0.25), (5, 9, 0.5)])
    first = joins_of(unused=[(1, 4, 0.5), (4, 5, 0.125)])
    second = joins_of(used=[(2, 3, 1.0)], unused=[(3, 5, 0.875), (1, 3, 0.5)])
    merged = current_joins([[carried], [first], [second]], placed, changed_in)
    assert merged[["a", "b", "probability"]].tolist() == [(2, 3, 1.0), (1, 2, 0.75), (3, 5, 0.875), (4, 5, 0.125)]


def test_a_join_counts_once_for_its_two_sides():
    placed = result_of([1, 2, 5], [3, 4])
    placed["reverse_side"] = [4, 3, 2, 1, 5]
    assert count_used(joins_of(used=[(1, 2, 1), (3, 4, 1), (2, 5, 1)], unused=[(1, 3, 0.5)]), placed) == 2


class InThisProcess:
    """An executor whose futures are the values themselves."""

    share = result = staticmethod(lambda value: value)

    def submit(self, function, *arguments, **_):
        return function(*arguments)


@pytest.mark.parametrize("shares", [1, 3])
def test_stored_joins_come_surest_first_through_shares_an_amendment_and_the_next_run(tmp_path, monkeypatch, shares):
    monkeypatch.setattr(merge_joins, "FRAGMENTS_PER_SHARE", 6 // shares)
    monkeypatch.setattr(join_store, "JOINS_PER_CHUNK", 2)
    store = Segments(open_folder(tmp_path))
    placed = result_of([1, 2, 3], [4, 5], [6])
    found = joins_of(used=[(1, 2, 0.8), (2, 3, 0.9), (4, 5, 1)], unused=[(3, 6, 0.2), (5, 6, 0.3)])
    unchanged = np.zeros(6, int)
    entry = merge_joins.merge_joins(
        store, InThisProcess(), None, [[join_store.write_solved(store, placed, found)]], placed, unchanged
    )
    assert (len(entry), entry[0].metadata["used"]) == (shares, 3)
    assert pairs(join_store.StoredJoins(store, entry).leading(9)) == [(4, 5), (2, 3), (1, 2), (5, 6), (3, 6)]

    amendment = join_store.write_solved(store, placed[3:5], joins_of(used=[(4, 5, 0.85)], unused=[(4, 6, 0.1)]))
    amended = join_store.StoredJoins(store, entry, amendment)
    assert pairs(amended.leading(9)) == [(2, 3), (4, 5), (1, 2), (3, 6), (4, 6)]

    assert pairs(amended.used()) == [(2, 3), (4, 5), (1, 2)]
    assert pairs(amended.leading(1)) == [(2, 3), (4, 5), (1, 2), (3, 6)]
    on_demand = join_store.JoinsOnDemand(amended, expected_ids=placed["id"][:1])
    assert pairs(on_demand.touching(placed["id"][5:])) == [(3, 6), (4, 6)]
    assert pairs(on_demand.touching(placed["id"][2:4])) == [(2, 3), (4, 5), (3, 6), (4, 6)]

    carried = join_store.CarriedJoins(amended, placed["id"][:5], parts=np.array([0, 1, 1, 2, 2]))
    entry = merge_joins.merge_joins(store, InThisProcess(), carried, [], placed, unchanged)
    assert pairs(join_store.StoredJoins(store, entry).leading(9)) == [(2, 3), (4, 5)]


def in_force(placed, *verdicts):
    return VerdictsInForce(verdicts, PairPoses(inventory_of(placed["id"]), placed))


def parts_after(joins, placed, *verdicts, freed=NOBODY):
    ruled = in_force(placed, *verdicts)
    breakage = overturn(among(joins, placed["id"]), placed, rulings_on_joins(ruled.binding, ruled.poses), freed)
    return groups(placed["id"], breakage.parts), placed["id"][breakage.overturned].tolist()


def test_a_wrong_join_that_alone_holds_two_parts_is_all_that_is_cut():
    joins = joins_of(used=[(1, 2, 0.7), (2, 3, 1), (3, 4, 0.7), (5, 6, 0.7)])
    parts, overturned = parts_after(joins, result_of([1, 2, 3, 4], [5, 6]), verdict(2, 3, "wrong"))
    assert parts == [[1, 2], [3, 4], [5, 6]]
    assert overturned == [1, 2, 3, 4]


def test_a_wrong_join_in_a_loop_frees_both_ends_and_cuts_the_doubtful_joins_of_its_assembly():
    loop = [(1, 2, 0.99), (2, 3, 1), (1, 3, 1)]
    joins = joins_of(used=[*loop, (3, 4, 1), (4, 5, 0.985), (5, 6, 0.5), (7, 8, 0.5)])
    placed = result_of([1, 2, 3, 4, 5, 6], [7, 8])
    parts, _ = parts_after(joins, placed, verdict(1, 2, "wrong"), verdict(5, 6, "right"))
    assert parts == [[1], [2], [3, 4], [5, 6], [7, 8]]


def test_a_locked_join_lasts_only_as_long_as_its_verdict():
    joins = joins_of(locked=[(1, 2, 1)])
    assert parts_after(joins, result_of([1, 2]), verdict(1, 2, "right")) == ([[1, 2]], [])
    assert parts_after(joins, result_of([1, 2])) == ([[1], [2]], [1, 2])


def test_a_freed_fragment_keeps_only_its_joins_ruled_right():
    joins = joins_of(used=[(1, 2, 1), (2, 3, 1), (3, 4, 1)])
    parts, _ = parts_after(joins, result_of([1, 2, 3, 4]), verdict(1, 2, "right"), freed=np.array([1]))
    assert parts == [[1, 2], [3, 4]]


def test_a_wrong_verdict_holds_for_both_sides_and_one_on_an_absent_fragment_is_left_out():
    placed = result_of([1], [2], [3], [4])
    placed["reverse_side"] = [3, 4, 1, 2]
    constraints = in_force(placed, verdict(1, 2, "wrong"), verdict(1, 9, "wrong")).constraints
    assert sorted(pairs(constraints)) == [(0, 1), (0, 3), (2, 1), (2, 3)] and not constraints["right"].any()


@pytest.mark.parametrize(
    ("said", "parts"),
    [
        (verdict(1, 2, "wrong", translation=105), [[1], [2]]),
        (verdict(1, 2, "wrong", translation=300), [[1, 2]]),
        (verdict(1, 2, "right", translation=101), [[1, 2]]),
        (verdict(1, 2, "right", translation=105), [[1], [2]]),
    ],
)
def test_a_verdict_with_a_pose_overturns_a_join_only_if_it_goes_against_that_pose(said, parts):
    assert parts_after(joins_of(used=[(1, 2, 1)]), result_of([1, 2]), said)[0] == parts


@pytest.mark.parametrize(
    ("one", "other", "binding"),
    [
        (("right", 100), ("right", 105), [(True, 100)]),
        (("right", 100), ("right", 300), []),
        (("right", None), ("right", 300), [(True, 300)]),
        (("right", 100), ("wrong", 105), [(False, 105)]),
        (("right", 100), ("wrong", 300), [(False, 300), (True, 100)]),
    ],
)
def test_in_a_dispute_only_the_ban_binds(one, other, binding):
    ruled = in_force(result_of([1], [2]), verdict(1, 2, *one), verdict(1, 2, *other))
    assert sorted(ruled.binding[["right", "translation"]].tolist()) == binding


@pytest.mark.parametrize(
    ("old", "new", "is_due"),
    [
        (None, verdict(1, 2, "right"), False),
        (None, verdict(1, 2, "right", translation=100), False),
        (None, verdict(1, 2, "right", translation=101), True),
        (None, verdict(1, 2, "wrong"), True),
        (None, verdict(3, 4, "right"), True),
        (None, verdict(3, 4, "wrong"), False),
        (verdict(3, 4, "right"), verdict(3, 4, "right"), False),
        (verdict(3, 4, "wrong"), None, True),
        (verdict(1, 2, "right"), None, False),
        (verdict(2, 3, "right"), None, True),
    ],
)
def test_only_a_change_that_the_result_goes_against_is_outstanding(old, new, is_due):
    placed = result_of([1, 2, 3], [4])
    joins = joins_of(used=[(1, 2, 1)], locked=[(2, 3, 1)], unused=[(3, 4, 0.5)])
    before, now = (in_force(placed, *filter(None, [one])) for one in (old, new))
    given = constraints_not_in(now.binding, before.binding)
    lifted = constraints_not_in(before.binding, now.binding)
    assert len(outstanding(given, lifted, joins, now.poses)) == is_due
