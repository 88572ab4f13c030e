"""One state of the result, as the page lists it: assemblies, pieces and questions."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import Any, Literal

import numpy as np

from archive_restore.errors import RestoreError
from archive_restore.export.reasons import in_words, named
from archive_restore.readers.spreadsheets import plain
from archive_restore.results.inventory import find_ids
from archive_restore.results.result import Assembly, Result, name
from archive_restore.settings import Recommender

CARDS_PER_PAGE = 48
QUESTIONS_AT_ONCE = 6
LISTED_ON_A_CARD = 4

Order = Literal["size", "doubt", "new"]
Json = dict[str, Any]


class GoneError(RestoreError):
    """The page has asked for something that the archive does not hold now."""


class View:
    def __init__(self, result: Result, last: View | None) -> None:
        self.result, placed = result, result.placed
        self.labels, self.firsts, self.assembly_of, self.sizes = np.unique(
            placed["assembly"], return_index=True, return_inverse=True, return_counts=True
        )
        self._queues = {"default": result.questions("default")}
        self._texts: list[str] = last._texts if last and last.result.inventory is result.inventory else []

    def member(self, face: str) -> int:
        """The place of a fragment, or of one side of it, by its own id."""
        place, known = find_ids(self.result.ids, np.array([int(face[1:], 16)], np.uint64))
        if not known[0]:
            raise GoneError(f"{face} is no fragment of this archive")
        return int(place[0])

    def assembly(self, label: str) -> Assembly:
        place, known = find_ids(self.labels, np.array([int(label[1:], 16)], np.uint64))
        if not known[0]:
            raise GoneError(f"{label} is no assembly of this archive; it may have changed since")
        return self.result.assembly_of(self.firsts[place[0]])

    def matching(self, query: str) -> np.ndarray:
        """The fragments whose id, scan or inventory number holds the query, in any letter case."""
        inventory, wanted = self.result.inventory, plain(query)
        if not self._texts:
            self._texts[:] = [
                plain(" ".join([name("f", fragment), *(f"{scan.inventory} {scan.file}" for scan, _ in seen)]))
                for fragment, seen in zip(inventory.ids.tolist(), inventory.sightings, strict=True)
            ]
        return np.flatnonzero(np.array([wanted in text for text in self._texts], bool)[self.result.numbers])

    @cached_property
    def weakest(self) -> np.ndarray:
        weakest = np.full(len(self.labels), np.inf)
        np.minimum.at(weakest, self.assembly_of, self.result.weakest_joins)
        return weakest

    def gallery(self, query: str, order: Order, page: int) -> Json:
        """A query may also be the name of an assembly or a cluster."""
        result, first = self.result, self.result.placed[self.firsts]
        _, clusters, companions = np.unique(first["cluster"], return_inverse=True, return_counts=True)
        shown = ~first["blank"]
        if wanted := query.strip().lower():
            shown = np.bincount(self.assembly_of[self.matching(query)], minlength=len(first)) > 0
            for kind, labels in (("a", self.labels), ("c", first["cluster"])):
                shown |= (
                    np.array([name(kind, label) == wanted for label in labels.tolist()]) if wanted[0] == kind else False
                )
        keys = {"size": (clusters, -np.bincount(clusters, self.sizes)[clusters]), "doubt": (self.weakest,)}
        ranked = np.lexsort((-self.sizes, *keys.get(order, (-first["run"].astype(int),))))
        ranked, cards = ranked[shown[ranked]], []
        for k in ranked[page * CARDS_PER_PAGE : (page + 1) * CARDS_PER_PAGE]:
            members = np.flatnonzero(self.assembly_of == k)
            scans = (result.sightings(member)[0][0] for member in members[:LISTED_ON_A_CARD])
            cards.append(
                self.heading(result.assembly(members))
                | {"companions": int(companions[clusters[k]]) - 1, "labels": [s.inventory or s.file for s in scans]}
            )
        counts = {"fragments": len(result.ids), "joined": int((self.sizes > 1).sum()), "verdicts": len(result.verdicts)}
        return {"cards": cards, "total": len(ranked), "pages": -(-len(ranked) // CARDS_PER_PAGE), **counts}

    def heading(self, assembly: Assembly) -> Json:
        weakest = self.weakest[self.assembly_of[assembly.members[0]]]
        return {
            "name": assembly.name,
            "cluster": assembly.cluster,
            "material": assembly.material,
            "size": len(assembly.members),
            "weakest": float(weakest) if np.isfinite(weakest) else None,
            "new": assembly.run == self.result.metadata["run"] > 1,
            "version": self.result.version(assembly),
        }

    def piece(self, member: int) -> Json:
        result, (scan, place) = self.result, self.result.sightings(member)[0]
        return {
            "id": name("f", result.ids[member]),
            "name": result.name(member),
            "label": scan.inventory or scan.file,
            "file": scan.file,
            "side": result.side(member),
            "columns": scan.columns,
            "assembly": name("a", result.placed["assembly"][member]),
            "origin": complex(result.inventory.stored["origin"][place]),
            "scale": float(result.placed["scale"][member]),
        }

    def join(self, row: np.void, a: int, b: int) -> Json:
        """`row` is of `JOIN`, with its pose from `b` to `a`."""
        verdict, together = self.result.verdict(a, b), self.assembly_of[a] == self.assembly_of[b]
        words = {in_words(feature): favours for feature, favours in named(row["reasons"].tolist())[::-1]}
        posed = not np.isnan(row["rotation"])
        return {
            "a": self.piece(a),
            "b": self.piece(b),
            "probability": float(row["probability"]),
            "used": bool(row["used"] and together),
            "reasons": list(words.items())[::-1],
            "verdict": verdict and {"verdict": verdict.verdict, "who": verdict.who, "when": verdict.when},
            "sizes": self.sizes[self.assembly_of[[a, b]]].tolist(),
            "pose": [complex(row[part]) for part in ("rotation", "translation", "place")] if posed else None,
        }

    def row(self, row: int) -> Json:
        joins, a, b = self.result.joins
        return self.join(joins[row], a[row], b[row])

    def questions(self, recommender: Recommender, skipped: Collection[str]) -> Json:
        """`skipped` holds pairs, each as its two ids run together."""
        if recommender not in self._queues:
            self._queues[recommender] = self.result.questions(recommender)
        rows, joins = self._queues[recommender], self.result.joins[0]
        first = (row for row in rows[: len(skipped) + QUESTIONS_AT_ONCE].tolist())
        asked = [row for row in first if name("f", joins["a"][row]) + name("f", joins["b"][row]) not in skipped]
        return {"questions": [self.row(row) for row in asked[:QUESTIONS_AT_ONCE]], "left": len(rows)}
