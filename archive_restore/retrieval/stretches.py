"""The stretches of outline that go into the index, and those that query it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archive_restore.geometry.sectors import is_free, number_nodes
from archive_restore.models.descriptors import codes_of, partner_signs
from archive_restore.settings import SearchSettings


class Stretches(NamedTuple):
    codes: np.ndarray  # (stretches, width) int8: the descriptors, quantized
    fragments: np.ndarray
    sectors: np.ndarray  # of their outlines


def concatenated(parts: Sequence[Stretches]) -> Stretches:
    return Stretches(
        codes=np.concatenate([part.codes for part in parts]),
        fragments=np.concatenate([part.fragments for part in parts]),
        sectors=np.concatenate([part.sectors for part in parts]),
    )


def pick_stretches(nodes: Sequence[np.ndarray], fragments: np.ndarray, every: int) -> Stretches:
    """One node in `every` of each outline. `fragments` names the outlines."""
    outlines, places, sectors = number_nodes(np.array([len(outline) for outline in nodes]))
    picked = places % every == 0
    codes = np.concatenate([codes_of(outline)[::every] for outline in nodes])
    return Stretches(codes, fragments[outlines[picked]], sectors[picked])


def free_stretches(stretches: Stretches, free_masks: np.ndarray) -> Stretches:
    """Those that no join has closed. `free_masks` has the free sectors of each fragment."""
    free = is_free(free_masks[stretches.fragments], stretches.sectors)
    return Stretches(stretches.codes[free], stretches.fragments[free], stretches.sectors[free])


def pick_queries(
    nodes: Sequence[np.ndarray], fragments: np.ndarray, free_masks: np.ndarray, settings: SearchSettings
) -> Stretches:
    """What the partners of these fragments' free stretches should look like."""
    free = free_stretches(pick_stretches(nodes, fragments, settings.query_every), free_masks)
    signs = partner_signs(free.codes.shape[1]).astype(np.int8)
    return free._replace(codes=free.codes * signs)
