"""`train`: the encoder, the trees, the pair network, the trees again with that network's opinion, and the segmenter."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import Tensor, nn

from archive_restore.archive.archive import digest
from archive_restore.archive.folders import open_folder
from archive_restore.errors import SettingsError
from archive_restore.matching.join_scorer import CascadeScorer
from archive_restore.materials.registry import material_named
from archive_restore.materials.strips.encoder_loss import StripLoss
from archive_restore.materials.strips.practice_heaps import draw_strip_heap
from archive_restore.materials.torn.encoder_loss import ContrastiveLoss
from archive_restore.materials.torn.practice_heaps import draw_heap
from archive_restore.models.batching import pair_logits
from archive_restore.models.segmenter import Segmenter
from archive_restore.models.weights import ENCODER, NETWORKS, PAIR_NETWORK, SEGMENTER, TREES, Weights
from archive_restore.runtime.progress import Progress
from archive_restore.settings import MaterialName, NetworkSettings, TrainingSettings
from archive_restore.simulation.originals import read_originals
from archive_restore.simulation.variations import LONGEST_SIDE_PX
from archive_restore.training.join_classifier import Lessons, fit_trees, merged, pair_loss, record_heap, rule_of_thumb
from archive_restore.training.segmenter_loss import CoverLoss
from archive_restore.training.training_loop import descend, steps_done

LONGEST_PAGE_PX = 2200


@dataclass(frozen=True)
class _Run:
    material: MaterialName
    pictures: Sequence[np.ndarray]
    checkpoints: Path
    seed: int
    progress: Progress

    def fit(self, name: str, network: nn.Module, loss_at: Callable[[int], Tensor], steps: int) -> None:
        checkpoint, mean = self.checkpoints / f"{name.replace(' ', '_')}.pt", None
        with self.progress.bar(f"Training {name}", steps, steps_done(checkpoint)) as advance:
            for _, loss in descend(network, loss_at, steps, checkpoint):
                mean = loss if mean is None else 0.98 * mean + 0.02 * loss
                advance(f"loss {mean:.3f}")

    def record(self, heaps: range, encoder: nn.Module, cascade: CascadeScorer, keep_windows: bool) -> Lessons:
        paths = [self.checkpoints / f"heap-{number}.safetensors" for number in heaps]
        with self.progress.bar("Restoring practice heaps", len(paths), sum(path.exists() for path in paths)) as advance:
            for number, path in zip(heaps, paths, strict=True):
                if not path.exists():
                    rng = np.random.default_rng([self.seed, 4, number])
                    draw = draw_strip_heap if self.material == "strips" else draw_heap
                    lessons = record_heap(draw(rng, self.pictures, self.material, encoder), cascade, rng, keep_windows)
                    open_folder(self.checkpoints).write({path.name: safetensors.numpy.save(lessons)})
                    advance()
        lessons = merged([safetensors.numpy.load_file(path) for path in paths])
        if ("window_right" if keep_windows else "right") not in lessons:
            raise SettingsError("the practice heaps gave no seam to learn from: raise encoder_steps or heaps")
        return lessons


def _begin(checkpoints: Path, plan: dict[str, object]) -> None:
    path = checkpoints / "plan.json"
    if path.exists() and (saved := json.loads(path.read_text(encoding="utf-8"))) != plan:
        changed = ", ".join(name for name in plan if saved.get(name) != plan[name])
        raise SettingsError(f"{checkpoints} belongs to a training with other {changed}: choose another --out")
    open_folder(checkpoints).write({path.name: json.dumps(plan).encode()})


def train_weights(
    paths: Sequence[Path],
    out: Path,
    material: MaterialName,
    settings: TrainingSettings,
    start: Weights | None,
    device: str,
    seed: int,
    progress: Progress,
) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        raise SettingsError("no CUDA device is available to this build of torch")
    device = {"auto": "cuda" if torch.cuda.is_available() else "cpu"}.get(device, device)
    if start and (start.material == "strips") != (material == "strips"):
        raise SettingsError(f"{start.folder} is for {start.material}: {material} cannot start from it")
    longest_px = LONGEST_PAGE_PX if material == "strips" else LONGEST_SIDE_PX
    pictures = [picture for _, picture in read_originals(paths, longest_px)]
    shapes = start.networks if start else settings.networks
    run = _Run(material, pictures, out / "checkpoints", seed, progress)
    plan = {"pictures": digest(*pictures), "material": material, "settings": asdict(settings), "seed": seed}
    _begin(run.checkpoints, plan | {"weights": start and start.digest(ENCODER, PAIR_NETWORK)})
    networks: dict[str, Any] = {}

    def begun(name: str, build: Callable[[NetworkSettings], nn.Module]) -> Any:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            networks[name] = build(shapes).to(device)
        if start and name in start.files:  # torn and fresco differ in one branch
            networks[name].load_state_dict(safetensors.torch.load(start.files[name]), strict=start.material == material)
        return networks[name]

    encoder = begun(ENCODER, material_named(material).describer.new_encoder)
    loss = (
        StripLoss(encoder, pictures, seed)
        if material == "strips"
        else ContrastiveLoss(encoder, pictures, seed, material)
    )
    run.fit("encoder", encoder, loss, settings.encoder_steps)
    del loss  # it holds on to recent examples

    # Each generation of heaps is restored by what the one before has taught. The last is new to the pair network,
    # so that the trees learn how far to trust it on seams that it has not seen.
    first, second = max(settings.heaps // 20, 1), max(settings.heaps // 2, 2)
    opening = run.record(
        range(first),
        encoder,
        CascadeScorer(material_named(material).matcher.features, partial(rule_of_thumb, material)),
        keep_windows=True,
    )
    middle = run.record(
        range(first, second),
        encoder,
        CascadeScorer(material_named(material).matcher.features, fit_trees(material, opening)),
        keep_windows=True,
    )
    lessons, pair_network = (
        merged([opening, middle]),
        begun(PAIR_NETWORK, material_named(material).matcher.new_pair_network),
    )
    run.fit("pair network", pair_network, partial(pair_loss, pair_network, lessons, seed), settings.pair_steps)
    cascade = CascadeScorer(
        material_named(material).matcher.features, fit_trees(material, lessons), partial(pair_logits, pair_network)
    )
    closing = run.record(range(second, max(settings.heaps, 3)), encoder, cascade, keep_windows=False)
    if material == "torn":
        segmenter = begun(SEGMENTER, Segmenter)
        run.fit("segmenter", segmenter, CoverLoss(segmenter, pictures, seed), settings.segmenter_steps)

    files = {
        NETWORKS: json.dumps({"material": material} | asdict(shapes), indent=2).encode(),
        TREES: fit_trees(material, merged([middle, closing])).booster.model_to_string().encode(),
    }
    for name, network in networks.items():
        files[name] = safetensors.torch.save(
            {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
        )
    open_folder(out).write(files)
