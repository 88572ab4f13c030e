"""Draws the curves, and replaces no picture but one that it drew itself and nobody has changed since."""

from __future__ import annotations

import io
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xxhash
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from archive_restore.errors import RestoreError
from archive_restore.evaluation.ranking_curves import Curve, Reliability

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MARK_KEY = "archive-restore curves"  # of a PNG's text entry, which holds the digest of the pixels as drawn


def draw_curves(path: Path, curves: Mapping[str, Curve], reliability: Reliability) -> None:
    """The suffix of `path` gives the format. Only a PNG can be marked as ours, so no other is ever replaced."""
    from matplotlib.figure import Figure

    if path.exists() and not _is_as_we_drew_it(path):
        raise RestoreError(
            f"{path} is not a PNG that `evaluate` drew, or has changed since: move it, or give another name with --plot"
        )
    figure = Figure((11, 5), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_rankings(left, curves)
    _draw_reliability(right, reliability)
    file_format = path.suffix[1:].lower() or "png"
    drawn = io.BytesIO()
    try:
        figure.savefig(drawn, format=file_format)
        path.write_bytes(_marked(drawn) if file_format == "png" else drawn.getvalue())
    except (OSError, ValueError) as error:
        raise RestoreError(f"{path}: the curves cannot be saved there ({error})") from error


def _marked(png: io.BytesIO) -> bytes:
    picture = Image.open(png)
    metadata = PngInfo()
    metadata.add_text(MARK_KEY, _digest(picture))
    marked = io.BytesIO()
    picture.save(marked, "PNG", pnginfo=metadata, dpi=picture.info["dpi"])
    return marked.getvalue()


def _is_as_we_drew_it(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as picture:
            return MARK_KEY in picture.info and picture.info[MARK_KEY] == _digest(picture)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False


def _digest(picture: Image.Image) -> str:
    return xxhash.xxh3_64_hexdigest(picture.tobytes())


def _draw_rankings(axes: Axes, curves: Mapping[str, Curve]) -> None:
    for label, curve in curves.items():
        axes.plot(curve.recall, curve.precision, label=label)
    axes.set(title="Precision and recall", xlabel="Recall", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
    if curves:
        axes.legend(loc="lower left")


def _draw_reliability(axes: Axes, reliability: Reliability) -> None:
    row_counts, stated, found = reliability
    standard_errors = np.sqrt(stated * (1 - stated) / row_counts)
    axes.plot([0, 1], [0, 1], ":", color="grey")
    axes.errorbar(stated, found, standard_errors, marker="o")
    for count, x, y in zip(row_counts, stated, found, strict=True):
        axes.annotate(f"{count:,}", (x, y), (-4, 7), textcoords="offset points", ha="right", fontsize=8)
    title = f"Reliability, with rows in each bin: error {reliability.calibration_error:.3f}"
    axes.set(title=title, xlabel="Stated probability", ylabel="Share right", xlim=(0, 1.02), ylim=(-0.02, 1.07))
