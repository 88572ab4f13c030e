"""The stretches of edge that go into the index, and those that query it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from archive_restore.geometry.sectors import is_free, number_nodes
from archive_restore.models.descriptors import codes_of, partner_signs
from archive_restore.settings import SearchSettings


class Stretches(NamedTuple):
    codes: np.ndarray  # (stretches, width) int8
    fragments: np.ndarray
    sectors: np.ndarray


def pick_stretches(described: Sequence[np.ndarray], fragments: np.ndarray, every: int) -> Stretches:
    assembly_of, places, sectors = number_nodes(np.array([len(nodes) for nodes in described]))
    picked = places % every == 0
    codes = np.concatenate([codes_of(nodes)[::every] for nodes in described])
    return Stretches(codes, fragments[assembly_of[picked]], sectors[picked])


def free_stretches(stretches: Stretches, masks: np.ndarray) -> Stretches:
    free = is_free(masks[stretches.fragments], stretches.sectors)
    return Stretches(*(part[free] for part in stretches))


def pick_queries(
    described: Sequence[np.ndarray], fragments: np.ndarray, masks: np.ndarray, settings: SearchSettings
) -> Stretches:
    """What the partners of these fragments' free stretches should look like."""
    codes, *rest = free_stretches(pick_stretches(described, fragments, settings.query_every), masks)
    return Stretches(codes * partner_signs(codes.shape[1]).astype(np.int8), *rest)
