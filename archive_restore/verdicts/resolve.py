"""Takes verdicts in, from a table or the review page, and works out what they add to those in force."""

from __future__ import annotations

import getpass
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.archive.verdict_log import Answer, Pair, Verdict, VerdictLog
from archive_restore.errors import CatalogueError, VerdictError
from archive_restore.readers.verdict_table import VerdictRow
from archive_restore.results.joins import among
from archive_restore.results.stored_result import LAYOUT, last_joins
from archive_restore.verdicts.fragment_names import FragmentNames

if TYPE_CHECKING:
    from archive_restore.geometry.poses import Pose

PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class GivenVerdict:
    a: int  # the ids of two fragments; of a two-sided piece, either side
    b: int
    verdict: Answer
    who: str = ""
    pose: Pose | None = None  # b's mask -> a's mask
    where: str = ""  # how to name it in a message


def _refuse(problems: Sequence[str]) -> None:
    if not problems:
        return
    lines = list(problems[:PROBLEMS_SHOWN])
    if len(problems) > PROBLEMS_SHOWN:
        lines.append(f"and {len(problems) - PROBLEMS_SHOWN:,} more")
    raise VerdictError("\n".join([*lines, "Nothing was stored."]))


def _with_poses(names: FragmentNames, given: list[GivenVerdict]) -> list[GivenVerdict]:
    """Each takes the pose that the result has for its pair, so that a right one outlasts the result."""
    archive = names.inventory.archive
    if LAYOUT not in archive.entries:
        return given
    named = np.array([end for verdict in given for end in (verdict.a, verdict.b)], np.uint64)
    both_sides = np.union1d(named, names.placed["reverse_side"][np.isin(names.placed["id"], named)])
    joins = among(last_joins(archive).whole(), both_sides)[0]
    posed: dict[Pair, tuple[int, int, complex, complex]] = {}
    for a, b, rotation, translation in joins[~np.isnan(joins["rotation"])][
        ["a", "b", "rotation", "translation"]
    ].tolist():
        posed.setdefault(names.pair(a, b), (a, b, rotation, translation))  # the surest comes first

    def with_pose(verdict: GivenVerdict) -> GivenVerdict:
        if names.pair(verdict.a, verdict.b) not in posed:
            return verdict
        a, b, rotation, translation = posed[names.pair(verdict.a, verdict.b)]
        return replace(verdict, a=a, b=b, pose=(rotation, translation))

    return [with_pose(verdict) for verdict in given]


def resolve_rows(names: FragmentNames, rows: Sequence[VerdictRow]) -> list[GivenVerdict]:
    """Any name that is unknown or ambiguous refuses them all."""
    given = []
    problems = []
    for row in rows:
        try:
            where = f"{row.where} ({row.a}, {row.b})"
            given.append(GivenVerdict(names.find(row.a), names.find(row.b), row.verdict, row.who, where=where))
        except (VerdictError, CatalogueError) as error:
            problems.append(f"{row.where}: {error}")
    _refuse(problems)
    return _with_poses(names, given)


def without_history(names: FragmentNames, given: Sequence[GivenVerdict], log: VerdictLog) -> list[GivenVerdict]:
    """Leaves out a pair's first rows if they retell all that is stored of it, as those of `verdicts.csv` do."""
    stored = defaultdict(list)
    for verdict in (verdict for batch in log.batches for verdict in batch):
        stored[names.pair(verdict.a, verdict.b)].append(verdict.verdict)
    places = defaultdict(list)
    for place, row in enumerate(given):
        places[names.pair(row.a, row.b)].append(place)
    retold: set[int] = set()
    for pair, own in places.items():
        opening = own[: len(stored[pair])]
        if [given[place].verdict for place in opening] == stored[pair]:
            retold.update(opening)
    return [row for place, row in enumerate(given) if place not in retold]


def _to_store(given: GivenVerdict, pair: Pair, who: str, when: str) -> Verdict:
    verdict = Verdict(*pair, given.verdict, given.who or who, when)
    if not given.pose or given.verdict != "right":
        return verdict
    return replace(verdict, faces=(given.a, given.b), pose=np.array(given.pose, complex).view(float).tolist())


def as_verdicts(
    names: FragmentNames, given: Sequence[GivenVerdict], stored: dict[Pair, Verdict], who: str
) -> list[Verdict]:
    """What these add to the verdicts in force. Any contradiction refuses them all."""
    standing = {names.pair(*pair): verdict for pair, verdict in stored.items()}  # a back may have been scanned since
    when = datetime.now(UTC).isoformat(timespec="seconds")
    given_at: dict[Pair, str] = {}
    chosen = []
    problems = []
    for row in given:
        pair = names.pair(row.a, row.b)
        last = standing.get(pair)
        if pair[0] == pair[1]:
            problems.append(f"{row.where}: a piece cannot join itself")
        elif row.verdict == "undo":
            if last:
                chosen.append(_to_store(row, (last.a, last.b), who, when))
                del standing[pair]
        elif not last:
            chosen.append(_to_store(row, pair, who, when))
            standing[pair] = chosen[-1]
            given_at[pair] = row.where
        elif last.verdict != row.verdict:
            source = given_at.get(pair, f"{last.who} on {last.when}; give `undo` for this pair first")
            problems.append(f"{row.where}: {row.verdict} contradicts the {last.verdict} of {source}")
    _refuse(problems)
    return chosen


def record(log: VerdictLog, names: FragmentNames, given: Sequence[GivenVerdict], who: str) -> list[Verdict]:
    """Returns what it stored."""
    return log.append(lambda stored: as_verdicts(names, given, stored, who or getpass.getuser()))
