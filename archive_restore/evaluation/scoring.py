"""Scores placements against a set's truth. docs/benchmarks.md defines each figure."""

from __future__ import annotations

import cmath
import csv
import json
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from archive_restore.errors import RestoreError
from archive_restore.geometry.poses import IDENTITY, Pose, compose, from_matrix, invert

MAX_ROTATION = math.radians(5)
PAPER_TOLERANCE_PX = 100
Pair = tuple[str, str]


@dataclass(frozen=True)
class Placement:
    fragment: str
    file: str
    centre: complex
    cluster: str
    assembly: str
    pose: Pose
    side: str = ""


@dataclass(frozen=True)
class Truth:
    fragments: dict[str, Placement]  # a true placement's cluster and assembly are its source
    unscored: set[str]
    pairs: set[Pair]
    tolerance_px: float  # for 3D scans, millimetres
    strips: bool
    solids: dict[str, np.ndarray]  # for each 3D scan, the 4 x 4 matrix from its file to its source


def _true_placement(name: str, f: dict[str, Any]) -> Placement:
    """A 3D scan is scored in the plane of its source, where it lies as it is."""
    centre, pose = complex(*f["at"]), from_matrix(f.get("matrix", np.eye(2, 3) * (-1 if f.get("turned") else 1)))
    if "transform" in f:
        centre, pose = (pose[0] * centre + pose[1]) / f["px_per_mm"], IDENTITY
    return Placement(name, f["file"], centre, f["source"], f["source"], pose)


def read_truth(folder: Path) -> Truth:
    path = folder / "truth.json"
    try:
        truth = json.loads(path.read_text(encoding="utf-8-sig"))
        fragments = {name: _true_placement(name, fragment) for name, fragment in truth["fragments"].items()}
        unscored = {name for name, f in truth["fragments"].items() if f.get("unscored")}
        solids = {f["file"]: np.array(f["transform"]) for f in truth["fragments"].values() if "transform" in f}
        pairs, strips = {(a, b) for a, b in truth["pairs"]}, truth["material"] == "strips"
        return Truth(fragments, unscored, pairs, 0 if strips else truth["tolerance"], strips, solids)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RestoreError(f"{path}: not a set's truth ({error!r})") from error


def read_placements(path: Path) -> list[Placement]:
    try:
        with path.open(newline="", encoding="utf-8-sig") as stream:
            return [
                Placement(
                    row.get("fragment", ""),
                    row["file"].removeprefix("./"),
                    complex(float(row["x"]), float(row["y"])),
                    row.get("cluster", row["assembly"]),
                    row["assembly"],
                    from_matrix([[float(row[f"m{r}{c}"]) for c in range(3)] for r in range(2)]),
                    row.get("side", ""),
                )
                for row in csv.DictReader(stream)
            ]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RestoreError(f"{path}: not a table of placements as `export` writes it ({error!r})") from error


def in_the_plane(truth: Truth, placements: Iterable[Placement], path: Path) -> list[Placement]:
    """Gives each 3D scan the pose that takes its source's plane to its assembly's, from `solids.csv`."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as stream:
            cells = {r["file"]: [float(r[f"t{i // 4}{i % 4}"]) for i in range(12)] for r in csv.DictReader(stream)}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise RestoreError(f"{path}: not a table of 3D poses as `export` writes it ({error!r})") from error
    moved = {
        file: np.reshape(cells[file], (3, 4)) @ np.linalg.inv(truth.solids[file])
        for file in cells.keys() & truth.solids
    }
    level = {file: from_matrix(m[:2, [0, 1, 3]]) for file, m in moved.items() if m[2, 2] > math.cos(MAX_ROTATION)}
    return [replace(row, pose=level.get(row.file, (1, math.inf))) if row.file in moved else row for row in placements]


def identify(truth: Truth, placements: Iterable[Placement]) -> dict[str, Placement]:
    """Each scored fragment's placement: the row of its file whose centroid is mutually nearest."""
    rows, wanted = defaultdict(list), defaultdict(list)
    for placement in placements:
        rows[placement.file].append(placement)
    for fragment in truth.fragments.values():
        wanted[fragment.file].append(fragment)

    def nearest(among: list[Placement], to: Placement) -> Placement:
        return min(among, key=lambda other: abs(other.centre - to.centre))

    found = {
        n: nearest(rows[f.file], f) for n, f in truth.fragments.items() if rows[f.file] and n not in truth.unscored
    }
    return {name: row for name, row in found.items() if nearest(wanted[row.file], row).fragment == name}


def share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0


def adjusted_rand(left: Sequence[Hashable], right: Sequence[Hashable]) -> float:
    def pairs(items: Iterable[Hashable]) -> int:
        return sum(math.comb(count, 2) for count in Counter(items).values())

    chance, best = share(pairs(left) * pairs(right), math.comb(len(left), 2)), (pairs(left) + pairs(right)) / 2
    return 1.0 if best == chance else (pairs(zip(left, right, strict=True)) - chance) / (best - chance)


def strip_orders(truth: Truth, placed: dict[str, Placement]) -> list[list[tuple[str, bool]]]:
    """Each assembly's strips from left to right, and whether each is the right way up; in order of assembly."""
    groups, chains = defaultdict(list), []
    for name, row in placed.items():
        true = truth.fragments[name]
        groups[row.assembly].append((name, row.pose[0] * true.centre + row.pose[1], row.pose[0] / true.pose[0]))
    for _, strips in sorted(groups.items()):
        axis = sum(rightward for *_, rightward in strips).conjugate()
        ordered = sorted(strips, key=lambda strip: (strip[1] * axis).real)
        chains.append([(name, (rightward * axis).real > 0) for name, _, rightward in ordered])
    return chains


def right_pairs(truth: Truth, placed: dict[str, Placement], pairs: Iterable[Pair]) -> set[Pair]:
    """Those of `pairs` that lie as they should. Strips must follow each other in the true order, both upright."""
    if not truth.strips:
        return posed_pairs(truth, placed, pairs, truth.tolerance_px)
    made = {(a, b) for chain in strip_orders(truth, placed) for (a, up), (b, also) in pairwise(chain) if up and also}
    return {pair for pair in pairs if not made.isdisjoint({pair, pair[::-1]} & truth.pairs)}


def _paper_figure(truth: Truth, placed: dict[str, Placement], right: set[Pair]) -> dict[str, float]:
    if not truth.strips:
        return {
            "paper_recall": share(len(posed_pairs(truth, placed, truth.pairs, PAPER_TOLERANCE_PX)), len(truth.pairs))
        }
    has_right, has_left = {a for a, _ in truth.pairs}, {b for _, b in truth.pairs}
    order = [name for chain in strip_orders(truth, placed) for name, _ in chain]
    page_rotations = sum(a not in has_right and b not in has_left for a, b in pairwise(order))
    return {"paper_accuracy": share(len(right) + page_rotations, len(truth.fragments) - len(truth.unscored) - 1)}


def posed_pairs(truth: Truth, placed: dict[str, Placement], pairs: Iterable[Pair], tolerance_px: float) -> set[Pair]:
    """The pairs that share an assembly and a source in the right relative pose, judged midway between them."""

    def right(a: str, b: str) -> bool:
        true_a, true_b = truth.fragments[a], truth.fragments[b]
        middle = sum(f.pose[0] * f.centre + f.pose[1] for f in (true_a, true_b)) / 2
        (rotation_a, translation_a), (rotation_b, translation_b) = (
            compose(placed[f.fragment].pose, invert(f.pose)) for f in (true_a, true_b)
        )
        slip_px = abs((rotation_a - rotation_b) * middle + translation_a - translation_b) / abs(rotation_a)
        posed = slip_px <= tolerance_px and abs(cmath.phase(rotation_a / rotation_b)) <= MAX_ROTATION
        return posed and true_a.assembly == true_b.assembly and placed[a].assembly == placed[b].assembly

    return {(a, b) for a, b in pairs if a in placed and b in placed and right(a, b)}


def spanning_joins(pairs: set[Pair]) -> int:
    names, ends = np.unique(np.array(list(pairs), str).reshape(-1, 2), return_inverse=True)
    graph = coo_array((np.ones(len(pairs)), ends.reshape(-1, 2).T), (len(names), len(names)))
    return len(names) - connected_components(graph, directed=False)[0]


def score(truth: Truth, placed: dict[str, Placement]) -> dict[str, float]:
    scored = [f for name, f in truth.fragments.items() if name not in truth.unscored]
    sources = [f.assembly for f in scored]
    right = right_pairs(truth, placed, truth.pairs)
    precision = share(spanning_joins(right), len(placed) - len({row.assembly for row in placed.values()}))
    recall = share(len(right), len(truth.pairs))

    def ari(column: str) -> float:
        labels = [getattr(placed[f.fragment], column) if f.fragment in placed else (f.fragment,) for f in scored]
        return adjusted_rand(sources, labels)

    return {
        "fragments": len(scored),
        "found": share(len(placed), len(scored)),
        **_paper_figure(truth, placed, right),
        "precision": precision,
        "recall": recall,
        "f1": share(2 * precision * recall, precision + recall),
        "ari": ari("assembly"),
        "whole_sources": 1
        - share(len({truth.fragments[a].assembly for a, _ in truth.pairs - right}), len(set(sources))),
        "cluster_ari": ari("cluster"),
    }
