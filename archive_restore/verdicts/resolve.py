"""Takes verdicts in, from a table or the review page, by the names that people know fragments by."""

from __future__ import annotations

import getpass
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from archive_restore.archive.verdict_log import Answer, Pair, Verdict, VerdictLog
from archive_restore.errors import CatalogueError, VerdictError
from archive_restore.readers.spreadsheets import FileNames, plain
from archive_restore.readers.verdict_table import VerdictRow
from archive_restore.results.inventory import Inventory, find_ids
from archive_restore.results.joins import among
from archive_restore.results.stored_result import LAYOUT, last_joins, last_placements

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


class Names:
    """Finds a fragment by its id, its inventory number, or the name of a scan that shows it alone."""

    def __init__(self, inventory: Inventory, placed: np.ndarray) -> None:
        self.inventory, self.placed = inventory, placed

    def piece(self, fragment: int) -> int:
        """The lower id of its two sides."""
        place, known = find_ids(self.placed["id"], np.array([fragment], np.uint64))
        return min(fragment, int(self.placed["reverse_side"][place[0]])) if known[0] else fragment

    @cached_property
    def _shown(self) -> tuple[dict[str, set[int]], dict[str, set[int]], FileNames]:
        by_number, by_file = defaultdict(set), defaultdict(set)
        for fragment, sightings in zip(self.inventory.ids.tolist(), self.inventory.sightings, strict=True):
            for scan, _ in sightings:
                by_file[scan.file].add(fragment)
                for number in {scan.inventory, *scan.inventory.split("; ")} - {""}:
                    by_number[plain(number)].add(fragment)
        return by_number, by_file, FileNames(list(by_file))

    def find(self, typed: str) -> int:
        text = typed.removeprefix("'").removeprefix("./")  # as our own tables guard text against spreadsheets
        if (
            re.fullmatch(r"[fF][0-9a-fA-F]{16}", text)
            and find_ids(self.inventory.ids, np.array([int(text[1:], 16)], np.uint64))[1][0]
        ):
            return int(text[1:], 16)
        by_number, by_file, files = self._shown
        found = by_number.get(plain(text)) or {fragment for file in files.find(text) for fragment in by_file[file]}
        if (pieces := len({self.piece(fragment) for fragment in found})) != 1:
            cause = (
                f"names {pieces} fragments: give the id from placements.csv"
                if pieces
                else "is no fragment of this archive"
            )
            raise VerdictError(f"{typed!r} {cause}")
        return min(found)

    def opinions(self, rows: Sequence[VerdictRow]) -> list[GivenVerdict]:
        """A right one takes the pose that the result has for its pair, so that it outlasts the result."""
        found, problems = [], []
        for row in rows:
            try:
                where = f"{row.where} ({row.a}, {row.b})"
                found.append(GivenVerdict(self.find(row.a), self.find(row.b), row.verdict, row.who, where=where))
            except (VerdictError, CatalogueError) as error:
                problems.append(f"{row.where}: {error}")
        _refuse(problems)
        if LAYOUT not in self.inventory.archive.entries:
            return found
        named = np.array([end for opinion in found for end in (opinion.a, opinion.b)], np.uint64)
        sides = np.union1d(named, self.placed["reverse_side"][np.isin(self.placed["id"], named)])
        joins = among(last_joins(self.inventory.archive).whole(), sides)[0]
        posed = {self.pair(int(row["a"]), int(row["b"])): row for row in joins[::-1] if not np.isnan(row["rotation"])}
        return [
            replace(
                o, a=int(join["a"]), b=int(join["b"]), pose=(complex(join["rotation"]), complex(join["translation"]))
            )
            if (join := posed.get(self.pair(o.a, o.b))) is not None
            else o
            for o in found
        ]

    def pair(self, a: int, b: int) -> Pair:
        return min(self.piece(a), self.piece(b)), max(self.piece(a), self.piece(b))


def names_in(inventory: Inventory) -> Names:
    return Names(inventory, last_placements(inventory.archive))


def _refuse(problems: Sequence[str]) -> None:
    if problems:
        more = [f"and {len(problems) - PROBLEMS_SHOWN:,} more"] if len(problems) > PROBLEMS_SHOWN else []
        raise VerdictError("\n".join([*problems[:PROBLEMS_SHOWN], *more, "Nothing was stored."]))


def as_verdicts(names: Names, opinions: Sequence[GivenVerdict], stored: dict[Pair, Verdict], who: str) -> list[Verdict]:
    """What these opinions add to the verdicts in force. Any contradiction refuses them all."""
    standing = {names.pair(*pair): verdict for pair, verdict in stored.items()}  # a back may have been scanned since
    chosen, problems, sources, when = [], [], dict[Pair, str](), datetime.now(UTC).isoformat(timespec="seconds")
    for opinion in opinions:
        last = standing.get(pair := names.pair(opinion.a, opinion.b))
        verdict = Verdict(*pair, opinion.verdict, opinion.who or who, when)
        if pair[0] == pair[1]:
            problems.append(f"{opinion.where}: a piece cannot join itself")
        elif opinion.verdict == "undo":
            chosen += [replace(verdict, a=last.a, b=last.b)] if last else []
            standing.pop(pair, None)
        elif last and last.verdict != opinion.verdict:
            source = sources.get(pair, f"{last.who} on {last.when}; give `undo` for this pair first")
            problems.append(f"{opinion.where}: {opinion.verdict} contradicts the {last.verdict} of {source}")
        elif not last:
            if opinion.pose and opinion.verdict == "right":
                pose = np.array(opinion.pose, complex).view(float).tolist()
                verdict = replace(verdict, faces=(opinion.a, opinion.b), pose=pose)
            standing[pair], sources[pair] = verdict, opinion.where
            chosen.append(verdict)
    _refuse(problems)
    return chosen


def record(log: VerdictLog, names: Names, opinions: Sequence[GivenVerdict], who: str) -> list[Verdict]:
    """Returns what it stored."""
    return log.append(lambda stored: as_verdicts(names, opinions, stored, who or getpass.getuser()))
