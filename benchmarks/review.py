"""What a reviewer's answers are worth under each recommender, and how quickly the page answers."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
from common import SEED, Bench, main, servers
from matplotlib.figure import Figure
from timing import COMMAND, report

from archive_restore.archive.archive import Archive
from archive_restore.evaluation import scoring
from archive_restore.evaluation.exported_tables import read_placements
from archive_restore.evaluation.truth import Placement, read_truth
from archive_restore.geometry.poses import compose
from archive_restore.results.placed_joins import piece_pairs
from archive_restore.review.review_session import ReviewSession
from archive_restore.settings import Recommender, SimulationSettings
from archive_restore.verdicts.resolve import GivenVerdict

WORKLOADS = (0.025, 0.05, 0.1, 0.175, 0.25)  # shares of the joins; the questions are ranked afresh at each


class Reviewer:
    """Knows the truth. It says `wrong` of true neighbours that are shown in a wrong pose, and `never` of others."""

    def __init__(self, bench: Bench, folder: Path, archive: Path) -> None:
        self.truth = read_truth(folder)
        self.session = ReviewSession(Archive(archive))
        self.asked: list[int] = []  # pairs of pieces
        placements = read_placements(bench.work / "out/placements.csv")
        result = self.session.view.result
        rows = scoring.identify(self.truth, placements)
        for name in self.truth.fragments.keys() - rows.keys() - self.truth.unscored:  # one of S-CDIP's centroids is off
            (rows[name],) = (
                p for p in placements if p.file == self.truth.fragments[name].file and p not in rows.values()
            )
            self.truth.fragments[name] = replace(self.truth.fragments[name], centre=rows[name].centre)
        self.rows = {self.session.view.member(row.fragment): replace(row, fragment=name) for name, row in rows.items()}
        self.origins = result.inventory.batches.fragments["origin"][result.fragments.stored_rows]
        self.joins = scoring.spanning_joins(self.truth.pairs)

    def _placed(self, poses: dict[int, tuple[object, complex, complex]]) -> dict[str, Placement]:
        return {
            row.fragment: replace(row, assembly=str(poses[m][0]), pose=compose(poses[m][1:], (1, -self.origins[m])))
            for m in poses
            if (row := self.rows.get(m))
        }

    def mistakes(self) -> int:
        """The joins that are wrong, and those that are still needed to make every source whole."""
        placed = self.session.view.result.fragments.placed
        poses = zip(placed["assembly"], placed["rotation"] * placed["scale"], placed["translation"], strict=True)
        rows = self._placed(dict(enumerate(poses)))
        right = scoring.spanning_joins(scoring.right_pairs(self.truth, rows, self.truth.pairs))
        return len(rows) - len({row.assembly for row in rows.values()}) + self.joins - 2 * right

    def answer(self, recommender: str, count: int) -> None:
        result = self.session.view.result
        verdicts = []
        rows = result.doubts.questions("opt-r" if recommender == "random" else recommender)
        rows = np.random.default_rng(SEED).permutation(rows) if recommender == "random" else rows
        keys = piece_pairs(result.fragments, result.joins.a, result.joins.b)
        rows = rows[~np.isin(keys[rows], self.asked)][:count]
        self.asked += keys[rows].tolist()
        shown = result.pair_poses.as_shown(*(part[rows] for part in result.joins))
        for join, (a, b, _, rotation, translation) in zip(result.joins.rows[rows], shown.tolist(), strict=True):
            pose = rotation, translation
            pair = tuple(placed := self._placed({a: (0, 1, 0), b: (0, *pose)}))
            by_eye = replace(self.truth, tolerance_px=3 * self.truth.tolerance_px)
            right = len(pair) == 2 and scoring.right_pairs(by_eye, placed, [pair])
            are_strangers = self.truth.pairs.isdisjoint({pair, pair[::-1]})
            answer = "right" if right else "never" if are_strangers else "wrong"
            verdicts.append(GivenVerdict(int(join["a"]), int(join["b"]), answer, pose=pose))
        self.session.judge(verdicts, "simulated")


def _curves(bench: Bench, folder: Path) -> None:
    bench.restore(folder / "scans", bench.fresh("archive"))
    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots()
    for recommender in (*get_args(Recommender), "random"):
        copy = shutil.copytree(bench.work / "archive", bench.fresh("reviewed"), copy_function=os.link)
        reviewer = Reviewer(bench, folder, copy)
        before, removed = reviewer.mistakes(), [0.0]
        for count in np.diff(np.rint(np.array([0, *WORKLOADS]) * reviewer.joins).astype(int)):
            reviewer.answer(recommender, count)
            removed.append(1 - reviewer.mistakes() / before)
        report(
            f"{folder.name}, {recommender}", joins=reviewer.joins, mistakes=before, at_10=removed[3], at_25=removed[5]
        )
        axes.plot([0, *WORKLOADS], removed, ":" if recommender == "random" else "-", marker=".", label=recommender)
    axes.set(
        title=f"{folder.name}: {before} mistakes", xlabel="Answers, as a share of the joins", ylabel="Mistakes removed"
    )
    axes.legend()
    figure.savefig(bench.work / f"review-{folder.name}.png", dpi=80)


def sheets(bench: Bench) -> None:
    _curves(bench, bench.data / "sets/strips-cdip-sheets")


def strip_heap(bench: Bench) -> None:
    _curves(bench, bench.strip_heap(395))


def worn(bench: Bench) -> None:
    pictures = [*bench.pictures("paintings/*0.jpg"), *bench.pictures("photos/*")[:20]]
    _curves(bench, bench.simulated("worn-torn", pictures, SimulationSettings("worn", seed=SEED)))


def latency(bench: Bench) -> None:
    """In Chromium, on the archive that `million.py hundred_thousand` leaves. Times are until the pixels are drawn."""
    from playwright.sync_api import sync_playwright

    archive = shutil.copytree(bench.work / "distinct-100000/archive", bench.fresh("reviewed"), copy_function=os.link)
    began, command = time.monotonic(), [COMMAND, "review", "--archive", archive, "--port", 0]
    with servers.running(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        url, times = server.stdout.readline().split()[1], {"start": [time.monotonic() - began]}
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=servers.CHROMIUM_FLAGS)
        page = browser.new_page(viewport={"width": 1400, "height": 850})

        def timed(name: str, action: Callable[[], object], condition: str) -> None:
            began = time.monotonic()
            action()
            page.wait_for_function(f"() => {condition}", polling=5)
            times.setdefault(name, []).append(time.monotonic() - began)

        seen = "[...document.images].filter((image) => image.getBoundingClientRect().top < innerHeight)"
        timed("first page", lambda: page.goto(url, wait_until="commit"), "document.querySelector('.card')")
        timed("then its thumbnails", lambda: None, f"{seen}.every((image) => image.naturalWidth)")
        drawn = "document.querySelector('canvas')?.dataset.drawn"
        timed("first question", lambda: page.get_by_text("Questions").click(), drawn)
        page.locator("select").select_option("unc-rl")  # joins that were made, so that `wrong` has work to do
        for key in "rw" * 8:
            time.sleep(1.5)  # the reviewer looks
            page.wait_for_function(f"() => {drawn}")
            last, began = json.dumps(page.locator("canvas").first.get_attribute("data-drawn")), time.monotonic()
            with page.expect_response("**/api/verdicts") as reply:
                timed(
                    "next question", lambda key=key: page.keyboard.press(key), f"![undefined, {last}].includes({drawn})"
                )
            assert reply.value.json()["met"]
            times.setdefault(f"effect of {key}", []).append(time.monotonic() - began)
    for name, seconds in times.items():
        report(name, median=np.median(seconds), longest=max(seconds))


if __name__ == "__main__":
    main(__doc__, sheets, strip_heap, worn, latency)
