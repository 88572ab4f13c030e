"""InfoNCE for the encoder: each stretch of edge must pick out its partner among all the others in the batch."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from archive_restore.geometry.ribbon import Ribbon
from archive_restore.models.descriptors import partner_signs
from archive_restore.models.encoder import Encoder
from archive_restore.models.patches import cut_patches
from archive_restore.models.precision import mixed_precision

TEMPERATURE = 0.05
QUERIES_PER_BLOCK = {"cpu": 512, "cuda": 8192}  # on a CPU, few enough for a block's scores to fit the cache
# The partner's two neighbours get a little credit: the search indexes only some nodes, so it needs slack.
CREDIT_BY_OFFSET = {-1: 0.15, 0: 0.7, 1: 0.15}


def partner_loss(network: Encoder, ribbons: Sequence[Ribbon], queries: np.ndarray, partners: np.ndarray) -> Tensor:
    """`queries` are some of the ribbons' nodes, and `partners` the node that faces each of those."""
    device = next(network.parameters()).device
    patches = cut_patches(ribbons, device)
    with mixed_precision(device):
        descriptors = network(patches)
    signs = torch.from_numpy(partner_signs(descriptors.shape[1])).to(device)
    wanted = descriptors[queries] * signs / TEMPERATURE
    targets = descriptors[patches.rings.neighbours(tuple(CREDIT_BY_OFFSET))[partners]]
    credit = torch.tensor(list(CREDIT_BY_OFFSET.values()), device=device)
    right = (targets * wanted[:, None]).sum(2) @ credit
    blocks = wanted.split(QUERIES_PER_BLOCK[device.type])
    with mixed_precision(device):
        odds = [(block @ descriptors.T).exp_().sum(1).float() for block in blocks]
    return (torch.cat(odds).log() - right).mean()
