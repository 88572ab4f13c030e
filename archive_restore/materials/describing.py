"""The part of a material that turns a fragment's pixels into the descriptors of its outline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from archive_restore.geometry.relief import Relief
from archive_restore.models.descriptors import no_nodes
from archive_restore.settings import NetworkSettings

if TYPE_CHECKING:
    from torch import nn

MAX_OUTLINE_POINTS = 14_000  # matching two outlines takes memory in the product of their lengths
NO_DETAIL = np.empty(0, np.uint8)


class Traced(NamedTuple):
    """What is taken from a fragment's pixels before the encoder runs."""

    outline: Any  # in the form that its material's encoder reads; None if there is nothing to match
    colours: np.ndarray | None = None  # of the piece's front, where its material compares those
    blank: bool = False  # seen to carry no mark. A fragment that merely cannot be described is not blank


class Describer(Protocol):
    def new_encoder(self, settings: NetworkSettings) -> nn.Module:
        """Untrained. It has the `width` of its descriptors, and `describe`, which encodes a list of outlines."""

    def trace(self, rgba: np.ndarray, zoom: float, relief: Relief | None = None) -> Traced:
        """Traces a cut-out fragment at the working scale: its own pixels times `zoom`. A slab also has a `relief`."""

    def pack(self, traced: Traced, encoded: Any) -> tuple[np.ndarray, np.ndarray]:
        """A fragment's nodes and its detail, from what the encoder made of its outline."""


def describe(describer: Describer, encoder: Any, traced: Sequence[Traced]) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each fragment's nodes, and its detail. Both are empty for a fragment with no outline."""
    nodes = [no_nodes(encoder.width)] * len(traced)
    details = [NO_DETAIL] * len(traced)
    rows = [row for row, fragment in enumerate(traced) if fragment.outline is not None]
    encodings = encoder.describe([traced[row].outline for row in rows])
    for row, encoded in zip(rows, encodings, strict=True):
        nodes[row], details[row] = describer.pack(traced[row], encoded)
    return nodes, details
