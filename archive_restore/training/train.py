"""`train`: the encoder, the trees, the pair network, the trees again with its opinion, and the networks for plates."""

from __future__ import annotations

import copy
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn

from archive_restore.archive.archive import digest
from archive_restore.archive.locations import open_folder
from archive_restore.errors import SettingsError
from archive_restore.matching.join_scorer import CascadeScorer
from archive_restore.materials.protocol import Material
from archive_restore.materials.registry import DEFAULT_MATERIAL, material_named
from archive_restore.materials.training import Loss, Trainer
from archive_restore.materials.weights_folders import read_weights
from archive_restore.models.batching import pair_logits
from archive_restore.models.segmenter import Segmenter
from archive_restore.models.surveyor import Surveyor
from archive_restore.models.trees import Trees
from archive_restore.models.weights import ENCODER, NETWORKS, PAIR_NETWORK, SEGMENTER, SURVEYOR, TREES, Weights
from archive_restore.runtime.progress import Progress
from archive_restore.settings import NetworkSettings, PlateNetwork, TrainingSettings
from archive_restore.simulation.originals import read_originals
from archive_restore.training.drawing_ahead import computed_ahead, worker_count
from archive_restore.training.join_classifier import fit_trees, trees_file
from archive_restore.training.pair_loss import PairLoss
from archive_restore.training.seam_recording import PAIR_LABELS, Recording, labelled_seams, merged, record_heap
from archive_restore.training.segmenter_loss import CoverLoss
from archive_restore.training.surveyor_loss import SurveyLoss
from archive_restore.training.training_loop import optimise, steps_done
from archive_restore.training.weights_output import WeightsOutput, begin_checkpoints, check_checkpoints

HEAP_STREAM = 4  # keeps these random draws apart from the others of one seed
HEAPS_AHEAD = 4  # for each worker: heaps differ much in size, and are handed back in order
LOSS_SMOOTHING = 0.02  # the newest step's share of the loss that is shown


class _Generations(NamedTuple):
    """The numbers of the practice heaps. Each generation is restored by what the ones before have taught."""

    opening: range  # by the rule of thumb
    middle: range  # by the first trees
    closing: range  # with the pair network, which has not seen them, so that the trees learn how far to trust it


def _generations(heaps: int) -> _Generations:
    """A twentieth, the rest of the first half, and the second half; each of one heap at least."""
    middle_from = max(heaps // 20, 1)
    closing_from = max(heaps // 2, 2)
    return _Generations(range(middle_from), range(middle_from, closing_from), range(closing_from, max(heaps, 3)))


@dataclass(frozen=True)
class _Practice:
    """All that a worker needs to restore a practice heap. Its networks are on the CPU."""

    trainer: Trainer
    pictures: Sequence[np.ndarray]
    seed: int
    encoder: nn.Module
    cascade: CascadeScorer
    with_pair_inputs: bool

    def record(self, number: int) -> bytes:
        rng = np.random.default_rng([self.seed, HEAP_STREAM, number])
        heap = self.trainer.draw_heap(rng, self.pictures, self.encoder)
        return safetensors.numpy.save(record_heap(heap, self.cascade, rng, self.with_pair_inputs))


def _copy_fitting_parts(saved: dict[str, torch.Tensor], network: nn.Module) -> None:
    shapes = {name: tensor.shape for name, tensor in network.state_dict().items()}
    network.load_state_dict(
        {name: part for name, part in saved.items() if part.shape == shapes.get(name)}, strict=False
    )


def _on_cpu(network: nn.Module) -> nn.Module:
    return copy.deepcopy(network).cpu()


@dataclass(frozen=True)
class _Training:
    material: Material
    pictures: Sequence[np.ndarray]
    shapes: NetworkSettings
    start: Weights | None
    device: str
    seed: int
    checkpoints: Path
    progress: Progress

    def new_network(self, file: str, build: Callable[[NetworkSettings], nn.Module]) -> nn.Module:
        """From the seed, and then from the weights to start from, as far as they have the same parts."""
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            network = build(self.shapes).to(self.device)
        if self.start and file in self.start.files:
            _copy_fitting_parts(safetensors.torch.load(self.start.files[file]), network)
        return network

    def fit(self, name: str, network: nn.Module, loss: Loss, steps: int) -> None:
        checkpoint = self.checkpoints / f"{name.replace(' ', '_')}.pt"
        shown = None
        with self.progress.bar(f"Training {name}", steps, steps_done(checkpoint)) as advance:
            for value in optimise(network, loss, steps, checkpoint, worker_count()):
                shown = value if shown is None else shown + LOSS_SMOOTHING * (value - shown)
                advance(f"loss {shown:.3f}")

    def practise(
        self,
        heaps: range,
        encoder: nn.Module,
        trees: Callable[[np.ndarray], np.ndarray],
        pair_network: nn.Module | None = None,
    ) -> Recording:
        """The seams of these heaps. Until there is a pair network, its inputs are recorded for it to learn from."""
        logits = None if pair_network is None else partial(pair_logits, _on_cpu(pair_network))
        cascade = CascadeScorer(self.material.matcher.features, trees, logits)
        with_pair_inputs = pair_network is None
        practice = _Practice(
            self.material.trainer, self.pictures, self.seed, _on_cpu(encoder), cascade, with_pair_inputs
        )
        paths = {number: self.checkpoints / f"heap-{number}.safetensors" for number in heaps}
        missing = [number for number in heaps if not paths[number].exists()]
        with self.progress.bar("Restoring practice heaps", len(heaps), len(heaps) - len(missing)) as advance:
            recorded = computed_ahead(practice.record, missing, worker_count(), HEAPS_AHEAD)
            for number, data in zip(missing, recorded, strict=True):
                open_folder(self.checkpoints).write({paths[number].name: data})
                advance()
        recording = merged([safetensors.numpy.load_file(path) for path in paths.values()])
        if not recording or (with_pair_inputs and PAIR_LABELS not in recording):
            raise SettingsError("the practice heaps gave no seam to learn from: raise encoder_steps or heaps")
        return recording

    def trees_from(self, recording: Recording) -> Trees:
        return fit_trees(self.material, labelled_seams(recording))


def _network_file(network: nn.Module) -> bytes:
    return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()})


def _train_segmenter(training: _Training, settings: TrainingSettings) -> dict[str, bytes]:
    segmenter = training.new_network(SEGMENTER, Segmenter)
    training.fit("segmenter", segmenter, CoverLoss(training.pictures, training.seed), settings.segmenter_steps)
    return {SEGMENTER: _network_file(segmenter)}


def _train_surveyor(training: _Training, settings: TrainingSettings) -> dict[str, bytes]:
    surveyor = training.new_network(SURVEYOR, lambda _: Surveyor())
    training.fit("surveyor", surveyor, SurveyLoss(training.pictures, training.seed), settings.surveyor_steps)
    return {SURVEYOR: _network_file(surveyor)}


_TRAINED_ALONE = {"segmenter": _train_segmenter, "surveyor": _train_surveyor}


def _train_files(training: _Training, settings: TrainingSettings) -> dict[str, bytes]:
    """The files of a weights folder, by name."""
    material = training.material
    trainer = material.trainer
    encoder = training.new_network(ENCODER, material.describer.new_encoder)
    encoder_loss = trainer.encoder_loss(training.pictures, training.seed, settings.batch_scale)
    training.fit("encoder", encoder, encoder_loss, settings.encoder_steps)

    heaps = _generations(settings.heaps)
    opening = training.practise(heaps.opening, encoder, trainer.rule_of_thumb)
    middle = training.practise(heaps.middle, encoder, training.trees_from(opening))
    first_half = merged([opening, middle])
    pair_network = training.new_network(PAIR_NETWORK, material.matcher.new_pair_network)
    training.fit("pair network", pair_network, PairLoss(trainer, first_half, training.seed), settings.pair_steps)
    closing = training.practise(heaps.closing, encoder, training.trees_from(first_half), pair_network)

    files = {
        NETWORKS: json.dumps({"material": material.name} | asdict(training.shapes), indent=2).encode(),
        TREES: trees_file(training.trees_from(merged([middle, closing]))),
        ENCODER: _network_file(encoder),
        PAIR_NETWORK: _network_file(pair_network),
    }
    if material.is_default:
        files |= _train_segmenter(training, settings)
        files |= _train_surveyor(training, settings)
    return files


def _file_names(material: Material) -> list[str]:
    common = [NETWORKS, TREES, ENCODER, PAIR_NETWORK]
    return [*common, SEGMENTER, SURVEYOR] if material.is_default else common


def _choose_device(asked: str) -> str:
    if asked == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if asked == "cuda" and not torch.cuda.is_available():
        raise SettingsError("no CUDA device is available to this build of torch")
    return asked


def _check_start(start: Weights, material: Material) -> None:
    if material_named(start.material).trainer.network_family != material.trainer.network_family:
        raise SettingsError(f"{start.folder} is for {start.material}: {material.name} cannot start from it")


def _weights_to_keep(start: Weights | None, material: Material) -> Weights:
    if not material.is_default:
        raise SettingsError(f"the networks for plates come with the weights for {DEFAULT_MATERIAL.name} pieces")
    if start and start.material != material.name:
        raise SettingsError(f"{start.folder} is for {start.material}, and has no networks for plates")
    return start or read_weights(material.shipped_weights)


def train_weights(
    paths: Sequence[Path],
    out: Path,
    material_name: str,
    settings: TrainingSettings,
    start: Weights | None,
    device: str,
    seed: int,
    progress: Progress,
    only: PlateNetwork | None = None,
) -> None:
    """Writes a weights folder to `out`, going on from the checkpoints there if they are of the same training.

    With `only`, the other files are those of `start`, or else the shipped ones.
    """
    material = material_named(material_name or DEFAULT_MATERIAL.name)
    device = _choose_device(device)
    if start:
        _check_start(start, material)
    kept = _weights_to_keep(start, material) if only else None
    pictures = [picture for _, picture in read_originals(paths, material.trainer.longest_side_px)]
    plan = {
        "pictures": digest(*pictures),
        "material": material.name,
        "settings": asdict(settings),
        "seed": seed,
        "weights": start.digest(ENCODER, PAIR_NETWORK) if start else None,
    }
    if only:
        plan["only"] = only
    out = out.expanduser()
    checkpoints = out / "checkpoints"
    output = WeightsOutput(out, training=digest(plan))
    check_checkpoints(checkpoints, plan)
    output.check(_file_names(material))
    begin_checkpoints(checkpoints, plan)

    shaped_like = start or kept
    shapes = shaped_like.networks if shaped_like else settings.networks
    training = _Training(material, pictures, shapes, start, device, seed, checkpoints, progress)
    if only and kept:
        output.write(kept.files | _TRAINED_ALONE[only](training, settings))
    else:
        output.write(_train_files(training, settings))
