"""The commands that simulate, train and evaluate."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer

from archive_restore import api
from archive_restore.cli.options import MATERIAL_NAMES, Originals, Seed, SettingsFile
from archive_restore.cli.summaries import count as counted
from archive_restore.errors import SettingsError
from archive_restore.materials.registry import DEFAULT_MATERIAL
from archive_restore.settings import (
    BackingName,
    DamageName,
    PlateNetwork,
    SimulationSettings,
    TrainingSettings,
    read_settings,
)

app = Typer()


@app.command()
def simulate(
    pictures: Originals,
    out: Annotated[Path, Option(help="A new folder for scans/ and truth.json.")],
    material: Annotated[str, Option(help=f"What to break them into: {MATERIAL_NAMES}.")] = DEFAULT_MATERIAL.name,
    damage: Annotated[DamageName, Option(help="The state of repair.")] = "normal",
    pieces: Annotated[tuple[int, int], Option(min=1, help="The least and most pieces a picture.")] = (20, 40),
    count: Annotated[int | None, Option(min=1, help="Pictures to tear; past those given, variations are made.")] = None,
    longest_side: Annotated[
        int, Option(min=64, help="Larger pictures are shrunk to this, in pixels.")
    ] = SimulationSettings.longest_side_px,
    plates: Annotated[BackingName | None, Option(help="Lay the pieces out on JPEG plates with this backing.")] = None,
    two_sided: Annotated[bool, Option("--two-sided", help="Scan the back of each piece too.")] = False,
    slabs: Annotated[bool, Option("--slabs", help="Make 3D scans, where the material has them.")] = False,
    foreign: Annotated[float, Option(help="The share of pieces that belong to nothing.")] = 0,
    seed: Seed = 0,
) -> None:
    """Break whole pictures into a mixed set of fragments, with its truth."""
    settings = SimulationSettings(
        damage=damage,
        pieces=pieces,
        count=count,
        longest_side_px=longest_side,
        plates=plates,
        two_sided=two_sided,
        seed=seed,
        material=material,
        slabs=slabs,
        foreign_share=foreign,
    )
    written = api.simulate(pictures, out, settings)
    print(f"Wrote {counted(written, 'fragment')} to {out / 'scans'}.")


@app.command()
def train(
    out: Annotated[Path, Option(help="The folder for the weights and their checkpoints.")],
    pictures: Annotated[list[Path] | None, Argument(help="Whole pictures or pages: files or folders.")] = None,
    material: Annotated[
        str | None, Option(help=f"One of {MATERIAL_NAMES}: the first by default, or with --archive its commonest.")
    ] = None,
    archive: Annotated[str | None, Option(help="Refit the join classifier from this archive's verdicts.")] = None,
    joins: Annotated[str | None, Option(help="With --archive: a table of known joins, with columns a and b.")] = None,
    settings: SettingsFile = None,
    start_from: Annotated[str | None, Option(help="Weights to go on from: a folder, or 'shipped'.")] = None,
    only: Annotated[PlateNetwork | None, Option(help="Train just this network, and keep the others.")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], Option(help="Where to train.")] = "auto",
    seed: Seed = 0,
) -> None:
    """Train weights on whole pictures. Run it again to resume. Or refit the join classifier from known joins."""
    if bool(pictures) == bool(archive) or (joins and not archive):
        raise SettingsError("give either pictures to train on, or --archive (and perhaps --joins) to refit from")
    if archive:
        done = api.refit(archive, out, joins=joins, material=material, progress=True)
        print(f"{done.material}: {counted(done.right, 'right seam')} and {done.wrong:,} wrong.")
        print(f"Log loss on held-out seams: {done.loss_before:.4f} before, {done.loss_after:.4f} refitted.")
        print(
            f"{'Adopted' if done.adopted else 'Not adopted: the weights are unchanged'}. Use them with --weights {out}"
        )
        return
    chosen = read_settings(settings, TrainingSettings())
    api.train(
        pictures or (),
        out,
        material=material or DEFAULT_MATERIAL.name,
        settings=chosen,
        start_from=start_from,
        only=only,
        device=device,
        seed=seed,
        progress=True,
    )
    print(f"Trained. Use them with --weights {out}")


@app.command()
def evaluate(
    set_folder: Annotated[Path, Argument(metavar="SET", help="A folder with truth.json.")],
    result: Annotated[Path, Argument(help="The --out folder of its restoration.")],
    archive: Annotated[str | None, Option(help="Its archive, to score the search too.")] = None,
    plot: Annotated[Path | None, Option(help="Where to draw the curves; RESULT/curves.png by default.")] = None,
) -> None:
    """Score a restoration against its truth, whole and stage by stage."""
    figures = api.evaluate(set_folder, result, archive=archive, plot=plot or result / "curves.png")
    print(json.dumps({name: round(value, 4) for name, value in figures.items()}))
