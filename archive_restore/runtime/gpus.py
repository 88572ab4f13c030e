"""Finding GPUs without torch, sharing them out, and saying so when one cannot be used."""

from __future__ import annotations

import logging
import os
import subprocess
import sys
from itertools import takewhile

from archive_restore.errors import SettingsError
from archive_restore.meters import observe

log = logging.getLogger(__name__)

SHARE_VARIABLE = "ARCHIVE_RESTORE_GPU_SHARE"
THREADS_ON_GPU = 3  # so that results are packed and stored while the GPU works
LISTING_TIMEOUT_SECONDS = 30  # a broken driver must not hang the run


def gpu_share() -> float | None:
    """The share of a GPU that each model's process takes, if the operator has stated one."""
    stated = os.environ.get(SHARE_VARIABLE)
    if not stated:
        return None
    refusal = SettingsError(f"{SHARE_VARIABLE} must be above 0 and at most 1, not {stated!r}")
    try:
        share = float(stated)
    except ValueError:
        raise refusal from None
    if not 0 < share <= 1:
        raise refusal
    return share


def processes_per_gpu() -> int:
    return int(1 / (gpu_share() or 1))


def local_gpus() -> list[str]:
    """The GPUs of this machine that the run may use, each as `CUDA_VISIBLE_DEVICES` names it."""
    installed = _installed_gpus()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or not installed:
        return installed
    return list(takewhile(_names_a_gpu, visible.replace(" ", "").split(",")))


def _names_a_gpu(entry: str) -> bool:
    """CUDA reads its list up to the first entry that is neither an index nor an id, such as -1."""
    return entry.isdigit() or entry.startswith(("GPU-", "MIG-"))


def _installed_gpus() -> list[str]:
    """As the program that comes with NVIDIA's driver lists them."""
    command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        listing = subprocess.run(command, capture_output=True, text=True, check=True, timeout=LISTING_TIMEOUT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return []
    return listing.stdout.split()


def why_torch_has_no_gpu() -> str | None:
    """None if torch has one, or if nothing in this process has imported torch."""
    torch = sys.modules.get("torch")
    if torch is None or torch.cuda.is_available():
        return None
    if torch.version.cuda is None:
        return f"torch {torch.__version__} was built without CUDA"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        return (
            f"torch {torch.__version__} needs an NVIDIA driver for CUDA {torch.version.cuda}, and a container needs "
            f"NVIDIA_VISIBLE_DEVICES ({error})"
        )
    return f"torch {torch.__version__} finds no CUDA device"


def report_unusable_gpu(where: str, fault: str) -> None:
    observe("unusable_gpus", 1)
    log.warning("warning: the GPU of %s cannot be used, so the encoder runs on the CPU: %s", where, fault)
