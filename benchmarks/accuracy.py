"""Accuracy with default settings, and with each part switched off."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
from common import SEED, Bench, main
from timing import report

from archive_restore import api
from archive_restore.evaluation.evaluate import judged_joins
from archive_restore.runtime.workers import Workers
from archive_restore.settings import AssemblySettings, DamageName, SearchSettings, Settings, SimulationSettings

STAGES = ("coarse_precision", "coarse_recall", "fine_precision", "fine_recall", "suggested_recall", "calibration_error")
ABLATIONS = {
    "whole": Settings(),
    "no pair network": Settings(assembly=AssemblySettings(pair_network=False)),
    "no group matching": Settings(assembly=AssemblySettings(group_matching=False)),
    "no loops": Settings(assembly=AssemblySettings(loops=False)),
    "no joint refinement": Settings(assembly=AssemblySettings(joint_refinement=False)),
    "no overlap veto": Settings(assembly=AssemblySettings(overlap_veto=False)),
    "no vetting": Settings(assembly=AssemblySettings(false_share=1)),
    "one pose hypothesis": Settings(assembly=AssemblySettings(hypotheses=1)),
    "top 5": Settings(search=SearchSettings(top_k=5)),
    "clusters of 64": Settings(cluster_fragments=64),
}


def _damaged(bench: Bench, damage: DamageName) -> Path:
    return bench.simulated(damage, bench.unseen_paintings, SimulationSettings(damage, seed=SEED))


def sets(bench: Bench) -> None:
    pages = replace(SimulationSettings("worn", seed=SEED), longest_side_px=800)
    for folder in (
        *sorted((bench.data / "sets").glob("torn-*")),
        bench.simulated("photos", bench.pictures("photos/*")[1::4], SimulationSettings(seed=SEED)),
        *(_damaged(bench, damage) for damage in ("hard", "severe", "worn")),
        bench.simulated("worn-pages", bench.pictures("pages/*")[::4], pages),
    ):
        cost = bench.restore(folder / "scans", archive := bench.fresh("archive"))
        figures = bench.scores(folder) | bench.scores(folder, *STAGES, archive=archive)
        report(folder.name, **figures, stated_false=api.status(archive).expected_false_share, seconds=cost.seconds)


def ablation(bench: Bench) -> None:
    """With the shipped encoder throughout."""
    with Workers() as workers:
        assert workers.executor.cpus
        for folder in (bench.data / "sets" / name for name in ("torn-frayed", "torn-stack")):
            archive = bench.fresh("archive")
            for name, settings in ABLATIONS.items():
                untuned = replace(settings, tune_encoder=False)
                api.restore(folder / "scans", archive, bench.work / "out", settings=untuned, pictures=False)
                report(f"{folder.name}, {name}", **bench.scores(folder, "precision", "recall", "f1", "ari"))


def calibration(bench: Bench) -> None:
    """Pictures that training never saw, in every state of repair."""
    pictures = [*bench.pictures("paintings/*0.jpg"), *bench.pictures("photos/*")]
    folder = bench.simulated("varied", pictures, SimulationSettings("varied", seed=SEED))
    bench.restore(folder / "scans", archive := bench.fresh("archive"))
    report("varied", **bench.scores(folder), stated_false=api.status(archive).expected_false_share)
    probabilities, right = judged_joins(folder, bench.work / "out")
    for low, high in ((0, 0.1), (0.1, 0.4), (0.4, 0.7), (0.7, 0.9), (0.9, 0.98), (0.98, 1.01)):
        band = (probabilities >= low) & (probabilities < high)
        report(f"from {low}", joins=int(band.sum()), stated=np.mean(probabilities[band]), right=np.mean(right[band]))


if __name__ == "__main__":
    main(__doc__, sets, ablation, calibration)
