import numpy as np

from archive_restore.pipeline import round_policy
from archive_restore.stages.partition import IDLE, DealtCandidates, pack, partition_pairs


def mask(pattern):
    return np.array([mark == "x" for mark in pattern])


def pattern(flags):
    return "".join("x" if flag else "." for flag in flags)


def test_only_unsettled_fragments_that_lead_search_first():
    active = round_policy.first_active(
        unsettled=mask("x.x."), described=mask("xx.."), leads=mask("xx.."), is_loose=mask("xxxx")
    )
    assert pattern(active) == "x..."


def test_a_new_large_piece_wakes_the_loose_small_ones():
    active = round_policy.first_active(
        unsettled=mask("x...."), described=mask("xxxxx"), leads=mask(".xxx."), is_loose=mask("xx..x")
    )
    assert pattern(active) == ".x..."


def test_everyone_searches_once_more_after_the_round_of_sure_joins_and_then_only_the_woken_and_the_asking():
    active = mask("xx...")
    woken = mask("..x..")
    asking = np.array([3])
    assert [round_policy.makes_only_sure_joins(number, first=4) for number in (4, 5)] == [True, False]
    assert pattern(round_policy.next_active(active, True, woken, asking)) == "xxxx."
    assert pattern(round_policy.next_active(active, False, woken, asking)) == "..xx."
    assert pattern(woken) == "..x.."


def test_patience_runs_from_an_assemblys_last_change_or_the_levels_first_round():
    changed_in = np.array([0, 1, 6, 6])
    unmet = np.array([0, 1, 2])
    asking = {number: round_policy.still_asking(unmet, changed_in, number, first=4).tolist() for number in (6, 7, 8, 9)}
    assert asking == {6: [0, 1, 2], 7: [2], 8: [2], 9: []}


def test_light_groups_share_a_partition_up_to_half_the_bound_and_idle_ones_get_none():
    assert pack(np.array([2, 0, 9, 3, 1, 4]), bound=10).tolist() == [2, IDLE, 0, 2, 3, 1]


def test_pairs_are_partitioned_with_their_whole_sheets_and_nothing_else():
    sheets = np.array([0, 0, 1, 2, 3, 4, 4, 5])
    a = np.array([0, 4])
    b = np.array([2, 5])
    apart = partition_pairs(sheets, a, b, bound=1)
    together = partition_pairs(sheets, a, b, bound=12)
    assert [members.tolist() for members in apart.members] == [[0, 1, 2], [4, 5, 6]]
    assert [members.tolist() for members in together.members] == [[0, 1, 2, 4, 5, 6]]
    assert partition_pairs(sheets, a[:0], b[:0], bound=1).members == []


def test_each_partition_takes_its_own_candidates():
    dealt = DealtCandidates(np.array([10, 11, 12]), partitions=np.array([0, 2, 2]))
    assert [dealt.inside(partition).tolist() for partition in range(3)] == [[10], [], [11, 12]]
