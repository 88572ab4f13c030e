"""The number format that the networks compute in, where a little rounding does no harm."""

from __future__ import annotations

import torch


def has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        # Asked plainly, torch also says yes for a card that only emulates it, such as a T4.
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the hardware has it. Emulating it would be slower than float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_native_bfloat16(device))
