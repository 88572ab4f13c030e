"""From a fragment's pixels to its nodes and detail, with the encoder of its material."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from archive_restore.geometry.relief import Relief
from archive_restore.geometry.ribbon import trace_ribbon
from archive_restore.geometry.strips import is_blank, straighten, trace_edges
from archive_restore.models.descriptors import no_nodes, pack_nodes
from archive_restore.models.slab_nodes import front_colours, pack_detail
from archive_restore.models.strip_nodes import pack_strip
from archive_restore.settings import MaterialName, NetworkSettings

if TYPE_CHECKING:
    from torch import nn

MAX_OUTLINE_POINTS = 14_000  # matching two outlines takes memory in the product of their lengths
_NO_DETAIL = np.empty(0, np.uint8)


class Traced(NamedTuple):
    outline: Any  # a `Ribbon` or a strip's `Edges`; None if there is nothing to match
    colours: np.ndarray | None = None  # of a fresco piece's front
    blank: bool = False


def new_encoder(material: MaterialName, settings: NetworkSettings) -> nn.Module:
    if material == "strips":  # each imports only its own libraries
        from archive_restore.models.strip_encoder import StripEncoder

        return StripEncoder(settings)
    from archive_restore.models.encoder import Encoder

    return Encoder(settings, reliefs=material == "fresco")


def new_pair_network(material: MaterialName, settings: NetworkSettings) -> nn.Module:
    from archive_restore.models.pair_network import PairNetwork
    from archive_restore.models.strip_classifier import StripClassifier

    return (StripClassifier if material == "strips" else PairNetwork)(settings)


def trace(material: MaterialName, rgba: np.ndarray, zoom: float, relief: Relief | None = None) -> Traced:
    if material == "strips":
        if not (straight := straighten(rgba, zoom)) or len(straight.spine) > MAX_OUTLINE_POINTS:
            return Traced(None)
        return Traced(None, blank=True) if is_blank(straight) else Traced(trace_edges(straight))
    ribbon = trace_ribbon(rgba, zoom, relief)
    if not ribbon or len(ribbon.points) > MAX_OUTLINE_POINTS:
        return Traced(None)
    return Traced(ribbon, front_colours(rgba) if material == "fresco" else None)


def describe(
    material: MaterialName, encoder: Any, traced: Sequence[Traced]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each fragment's nodes, and its detail."""
    nodes, details = [no_nodes(encoder.width)] * len(traced), [_NO_DETAIL] * len(traced)
    rows = [row for row, fragment in enumerate(traced) if fragment.outline]
    for row, output in zip(rows, encoder.describe([traced[row].outline for row in rows]), strict=True):
        outline, colours, _ = traced[row]
        if material == "strips":
            nodes[row], details[row] = pack_strip(outline, *output)
        else:
            nodes[row] = pack_nodes(outline, output)
            details[row] = _NO_DETAIL if colours is None else pack_detail(outline, colours)
    return nodes, details
