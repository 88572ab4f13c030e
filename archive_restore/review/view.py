"""One state of the result, and how the page is told of its assemblies, pieces, joins and questions."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property
from typing import Any

import numpy as np

from archive_restore.errors import RestoreError
from archive_restore.export.reasons import in_words, named
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.output_ids import assembly_name, fragment_name
from archive_restore.results.placed_joins import ANSWER_WORDS, PlacedJoins
from archive_restore.results.placed_verdicts import PlacedVerdict
from archive_restore.results.result import Result
from archive_restore.review.fragment_search import FragmentSearch
from archive_restore.settings import Recommender

QUESTIONS_AT_ONCE = 6

Json = dict[str, Any]


class GoneError(RestoreError):
    """The page has asked for something that the archive does not hold now."""


class View:
    """A *member* is a fragment's row in the result. Assemblies are numbered in the order of their `labels`."""

    def __init__(self, result: Result, search: FragmentSearch) -> None:
        self.result = result
        self.fragments = result.fragments
        self._search = search
        assemblies = np.unique_all(self.fragments.placed["assembly"])
        self.labels = assemblies.values
        self.first_members = assemblies.indices
        self.sizes = assemblies.counts
        self.assembly_of = assemblies.inverse_indices  # for each member
        self._queues = {"default": result.doubts.questions("default")}  # ready before the page asks

    def member(self, name: str) -> int:
        """Of a fragment, or of one side of it, by its own id."""
        return _place_of(name, self.fragments.ids, "{} is no fragment of this archive".format)

    def assembly(self, name: str) -> Assembly:
        number = _place_of(name, self.labels, self.result.assemblies.why_not_here)
        return self.result.assemblies.holding(self.first_members[number])

    def members_with(self, member: int) -> np.ndarray:
        """All those of its assembly."""
        return np.flatnonzero(self.assembly_of == self.assembly_of[member])

    def are_together(self, a: int, b: int) -> bool:
        return bool(self.assembly_of[a] == self.assembly_of[b])

    def joined_to(self, member: int) -> set[int]:
        rows, a, b = self.result.joins
        return {*b[(a == member) & rows["used"]].tolist(), *a[(b == member) & rows["used"]].tolist()}

    def matching(self, query: str) -> np.ndarray:
        """The members that a search finds."""
        return np.flatnonzero(self._search.matches(query)[self.fragments.numbers])

    @cached_property
    def weakest_joins(self) -> np.ndarray:
        """For each assembly, the lowest probability among its joins; infinite if it has none."""
        weakest = np.full(len(self.labels), np.inf)
        np.minimum.at(weakest, self.assembly_of, self.result.doubts.weakest_joins)
        return weakest

    def title(self, member: int) -> str:
        return self.fragments.scan_labels.title(self.fragments.scans(member)[0])

    def describe_assembly(self, assembly: Assembly) -> Json:
        weakest = self.weakest_joins[self.assembly_of[assembly.members[0]]]
        last_run = self.result.metadata["run"]
        return {
            "name": assembly.name,
            "cluster": assembly.cluster,
            "material": assembly.material,
            "size": len(assembly.members),
            "weakest": float(weakest) if np.isfinite(weakest) else None,
            "new": last_run > 1 and assembly.run == last_run,
            "version": self.fragments.version(assembly.members),
        }

    def describe_piece(self, member: int) -> Json:
        scan, stored_row = self.fragments.sightings(member)[0]
        placement = self.fragments.placed[member]
        return {
            "id": fragment_name(self.fragments.ids[member]),
            "name": self.fragments.name(member),
            "label": self.title(member),
            "file": scan.file,
            "side": self.fragments.side(member),
            "columns": scan.columns,
            "assembly": assembly_name(placement["assembly"]),
            "origin": complex(self.result.inventory.batches.fragments["origin"][stored_row]),
            "scale": float(placement["scale"]),
        }

    def describe_join(self, join: np.void, a: int, b: int) -> Json:
        """`join` is of `JOIN`, with its pose from `b` to `a`."""
        alone = PlacedJoins(np.array([join]), np.array([a]), np.array([b]))
        (answer,) = self.result.verdicts.answers_on(alone).tolist()
        (shown,) = self.result.pair_poses.as_shown(*alone)
        pose = [complex(shown["rotation"]), complex(shown["translation"]), complex(np.nan_to_num(join["place"]))]
        return {
            "a": self.describe_piece(a),
            "b": self.describe_piece(b),
            "probability": float(join["probability"]),
            "used": bool(join["used"]) and self.are_together(a, b),
            "reasons": _reasons_in_words(int(self.fragments.placed["material"][a]), join),
            "answer": ANSWER_WORDS[answer],
            "verdicts": [self.describe_verdict(placed) for placed in self.result.verdicts.between(a, b)],
            "sizes": self.sizes[self.assembly_of[[a, b]]].tolist(),
            "pose": None if np.isnan(pose).any() else pose,
        }

    def describe_verdict(self, placed: PlacedVerdict) -> Json:
        verdict = placed.verdict
        return {
            "a": self.describe_piece(placed.a),
            "b": self.describe_piece(placed.b),
            "verdict": verdict.verdict,
            "posed": bool(verdict.pose),
            "who": verdict.who,
            "when": verdict.when,
            "state": placed.state,
        }

    def describe_stored_join(self, row: int) -> Json:
        joins = self.result.joins
        return self.describe_join(joins.rows[row], joins.a[row], joins.b[row])

    def questions(self, recommender: Recommender, skipped: Collection[str]) -> Json:
        """`skipped` holds pairs, each as its two ids run together."""
        if recommender not in self._queues:
            self._queues[recommender] = self.result.doubts.questions(recommender)
        queue = self._queues[recommender]
        enough = queue[: len(skipped) + QUESTIONS_AT_ONCE].tolist()
        rows = [row for row in enough if _pair_name(self.result.joins.rows[row]) not in skipped]
        return {"questions": [self.describe_stored_join(row) for row in rows[:QUESTIONS_AT_ONCE]], "left": len(queue)}


def _place_of(name: str, sorted_ids: np.ndarray, why_not_here: Callable[[str], str]) -> int:
    """A name is a letter for its kind, and then the id in hexadecimal."""
    (place,), (is_known,) = find_ids(sorted_ids, np.array([int(name[1:], 16)], np.uint64))
    if not is_known:
        raise GoneError(why_not_here(name))
    return int(place)


def _pair_name(join: np.void) -> str:
    return fragment_name(join["a"]) + fragment_name(join["b"])


def _reasons_in_words(material: int, join: np.void) -> list[tuple[str, bool]]:
    """Each wording once. Of several features that share it, the first says whether it tells in favour."""
    last_first = named(material, join["reasons"].tolist())[::-1]
    in_favour = {in_words(feature): favours for feature, favours in last_first}
    return list(in_favour.items())[::-1]
