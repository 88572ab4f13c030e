"""Works out what some given verdicts add to the log. Each reviewer is held only to their own earlier answers."""

from __future__ import annotations

import getpass
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from archive_restore.archive.tables import PLACEMENT
from archive_restore.archive.verdict_log import Pair, Verdict, VerdictLog, in_force
from archive_restore.results.pair_poses import PairPoses
from archive_restore.results.verdicts_in_force import contradict, stated_by
from archive_restore.verdicts.fragment_names import FragmentNames
from archive_restore.verdicts.resolve import GivenVerdict, refuse, with_poses_shown


@dataclass
class Additions:
    verdicts: list[Verdict] = field(default_factory=list)
    not_lifted: list[Verdict] = field(default_factory=list)  # other reviewers', which an `undo` has left in force


def _history_by_pair(names: FragmentNames, history: Sequence[Verdict]) -> dict[Pair, list[Verdict]]:
    """By today's pieces: the back of one may have been scanned since."""
    by_pair = defaultdict(list)
    for verdict, pair in zip(history, names.pairs([(verdict.a, verdict.b) for verdict in history]), strict=True):
        by_pair[pair].append(verdict)
    return by_pair


def _without_retelling(
    pairs: Sequence[Pair], verdicts: Sequence[Verdict], histories: dict[Pair, list[Verdict]]
) -> list[int]:
    """The rows to weigh. A pair's first ones are left out if they retell a history in which something was lifted, as
    those of `verdicts.csv` do."""
    rows_by_pair = defaultdict(list)
    for row, pair in enumerate(pairs):
        rows_by_pair[pair].append(row)
    retold: set[int] = set()
    for pair, rows in rows_by_pair.items():
        history = histories[pair]
        opening = rows[: len(history)]
        told = [(verdicts[row].verdict, verdicts[row].reviewer) for row in opening]
        if len(in_force(history)) < len(history) and told == [(old.verdict, old.reviewer) for old in history]:
            retold.update(opening)
    return [row for row in range(len(pairs)) if row not in retold]


def _as_verdict(given: GivenVerdict, pair: Pair, who: str, when: str) -> Verdict:
    verdict = Verdict(*pair, given.verdict, given.who or who, when)
    if not given.pose or given.verdict not in ("right", "wrong"):
        return verdict
    return replace(verdict, faces=(given.a, given.b), pose=tuple(np.array(given.pose, complex).view(float).tolist()))


def _poses_for(names: FragmentNames, verdicts: Sequence[Verdict]) -> PairPoses:
    """Over the fragments of these verdicts, whether or not a run has placed them."""
    ids = np.unique(np.array([end for one in verdicts for end in (one.a, one.b, *one.faces)], np.uint64))
    reverse_sides = names.reverse_sides(ids)
    ids = np.union1d(ids, reverse_sides)
    pieces = np.zeros(len(ids), PLACEMENT)
    pieces["id"] = ids
    pieces["reverse_side"] = names.reverse_sides(ids)
    return PairPoses(names.inventory, pieces)


def _repeats(given: GivenVerdict, new: Verdict, old: Verdict, poses: PairPoses) -> bool:
    """Whether `new` says no more than the same reviewer's `old` one.

    A row that names no pose is taken for the old one given again, unless it is against a join that stands now.
    """
    if (new.verdict == "right") != (old.verdict == "right"):
        return False
    if new.verdict != "right" and not old.pose:
        return True
    if new.verdict == "never" or (new.verdict == "wrong" and given.any_pose):
        return False
    if not new.pose:
        return True
    if given.pose_from != "reviewer" and old.pose and (new.verdict == "right" or given.pose_from == "candidate"):
        return True
    are_alike = poses.are_exact if new.verdict == "right" else poses.are_same
    return bool(are_alike(stated_by([new], poses.ids), stated_by([old], poses.ids))[0])


def _goes_against(new: Verdict, old: Verdict, poses: PairPoses) -> bool:
    """A reviewer's second `right` is no contradiction: it takes the place of the first."""
    if new.verdict == old.verdict:
        return False
    return bool(contradict(stated_by([new], poses.ids), stated_by([old], poses.ids), poses)[0])


def additions(names: FragmentNames, given: Sequence[GivenVerdict], history: Sequence[Verdict], who: str) -> Additions:
    """What these add to all that is stored. A reviewer who contradicts themselves has them all refused."""
    given = with_poses_shown(names, given)
    when = datetime.now(UTC).isoformat(timespec="seconds")
    pairs = names.pairs([(row.a, row.b) for row in given])
    verdicts = [_as_verdict(row, pair, who, when) for row, pair in zip(given, pairs, strict=True)]
    histories = _history_by_pair(names, history)
    poses = _poses_for(names, [*verdicts, *history])

    added = Additions()
    rows_given: dict[Verdict, str] = {}
    problems = []
    for row in _without_retelling(pairs, verdicts, histories):
        new = verdicts[row]
        standing = in_force(histories[pairs[row]])
        own = [old for old in standing if old.reviewer == new.reviewer]
        if new.a == new.b:
            problems.append(f"{given[row].where}: a piece cannot join itself")
            continue
        if new.verdict == "undo":
            if not own:
                added.not_lifted += standing
                continue
            new = replace(new, a=own[-1].a, b=own[-1].b)
        elif any(_repeats(given[row], new, old, poses) for old in own):
            continue
        elif against := next((old for old in own if _goes_against(new, old, poses)), None):
            source = rows_given.get(against, f"{against.who} on {against.when}; give `undo` for this pair first")
            problems.append(f"{given[row].where}: {new.verdict} contradicts the {against.verdict} of {source}")
            continue
        added.verdicts.append(new)
        histories[pairs[row]].append(new)
        rows_given[new] = given[row].where
    refuse(problems)
    return added


def record(log: VerdictLog, names: FragmentNames, given: Sequence[GivenVerdict], who: str) -> Additions:
    """Returns what it stored."""
    added = Additions()

    def choose(history: list[Verdict]) -> list[Verdict]:
        nonlocal added
        added = additions(names, given, history, who or getpass.getuser())
        return added.verdicts

    log.append(choose)
    return added
