import json

import numpy as np
import pytest
import torch
from support import PHOTOS, pixels, truth_of

from archive_restore import api
from archive_restore.errors import RestoreError, SettingsError, WeightsError
from archive_restore.geometry.ribbon import Ribbon, trace_ribbon
from archive_restore.materials.weights_folders import Models, read_weights
from archive_restore.models.encoder import Encoder
from archive_restore.models.weights import ENCODER, NETWORKS
from archive_restore.settings import NetworkSettings, Settings, SimulationSettings, TrainingSettings, read_settings
from archive_restore.training import train
from archive_restore.training import training_loop as descent

TINY = TrainingSettings(
    NetworkSettings(16, 1, 2, 32, 2, 32, 1, 2, 4, 4), encoder_steps=70, heaps=3, pair_steps=3, segmenter_steps=3
)


def test_an_interrupted_training_ends_with_the_weights_of_an_unbroken_one_and_they_run(
    shared_ray, heap, tmp_path, monkeypatch
):
    monkeypatch.setattr(descent, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("archive_restore.materials.torn.practice_heaps.MOST_PICTURES", {"torn": 6})
    api.train(PHOTOS[:2], tmp_path / "unbroken", settings=TINY, device="cpu")
    steps, stops, loss = [], [30], train.ContrastiveLoss.__call__

    def interrupted(self, step):
        if step in stops:
            stops.clear()
            raise KeyboardInterrupt
        steps.append(step)
        return loss(self, step)

    monkeypatch.setattr(train.ContrastiveLoss, "__call__", interrupted)
    with pytest.raises(KeyboardInterrupt):
        api.train(PHOTOS[:2], tmp_path / "resumed", settings=TINY, device="cpu")
    api.train(PHOTOS[:2], tmp_path / "resumed", settings=TINY, device="cpu")
    assert steps == list(range(70))
    assert read_weights(tmp_path / "resumed").files == read_weights(tmp_path / "unbroken").files
    with pytest.raises(SettingsError, match="other pictures"):
        api.train(PHOTOS[2:3], tmp_path / "resumed", settings=TINY)
    done = api.restore(heap / "scans", tmp_path / "archive", tmp_path / "out", weights=tmp_path / "resumed")
    assert done.exported.fragments == 36


def test_training_lowers_the_loss(tmp_path):
    torch.manual_seed(0)
    encoder = Encoder(TINY.networks)
    loss_at = train.ContrastiveLoss(encoder, [pixels(PHOTOS[3])], 0, "torn")
    losses = [loss for _, loss in descent.descend(encoder, loss_at, 60, tmp_path / "checkpoint.pt")]
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) - 1


def test_descriptors_do_not_depend_on_angle_starting_point_or_company(heap):
    weights = Models()["torn"]
    encoder = weights.load(Encoder(weights.networks), ENCODER)
    ribbon, other = (trace_ribbon(pixels(path), 1.0) for path in sorted((heap / "scans").iterdir())[:2])
    moved = Ribbon(np.roll(ribbon.points * np.complex64(np.exp(1j)) + 50, 10), np.roll(ribbon.colours, 10, axis=0))
    assert np.allclose(
        np.roll(encoder.describe([ribbon])[0], 5, axis=0),
        encoder.describe([other, moved])[1],
        atol=0.02,  # bfloat16
    )


def test_the_shipped_weights_are_small_and_weights_that_do_not_fit_are_named(tmp_path):
    weights = Models()["torn"]
    assert sum(map(len, weights.files.values())) < 5e6
    for name, data in (weights.files | {NETWORKS: json.dumps({"trunk_layers": 2}).encode()}).items():
        (tmp_path / name).write_bytes(data)
    with pytest.raises(WeightsError, match=r"encoder\.safetensors does not fit"):
        (other := read_weights(tmp_path)).load(Encoder(other.networks), ENCODER)


@pytest.mark.parametrize("damage", ["normal", "hard", "worn", "varied"])
def test_a_simulated_set_follows_its_seed_and_its_truth_scores_one(tmp_path, damage):
    settings = SimulationSettings(damage, (9, 9), count=3, longest_side_px=300, seed=5)
    for copy in "ab":
        api.simulate(PHOTOS[:2], tmp_path / copy, settings)
    truth = truth_of(tmp_path / "a")
    assert truth == truth_of(tmp_path / "b")
    assert len({fragment["source"] for fragment in truth["fragments"].values()}) == 3
    rows = [[f["file"], *f["at"], f["source"], *f["matrix"][0], *f["matrix"][1]] for f in truth["fragments"].values()]

    def scored():
        lines = ["file,x,y,assembly,m00,m01,m02,m10,m11,m12", *(",".join(map(str, row)) for row in rows)]
        (tmp_path / "placements.csv").write_text("\n".join(lines))
        return api.evaluate(tmp_path / "a", tmp_path)

    assert (scored()["recall"], scored()["ari"]) == (1, 1)
    moved = next(row for row in rows if row[0] == truth["fragments"][truth["pairs"][0][0]]["file"])
    moved[6] += 6
    lost = sum(truth["pairs"][0][0] in pair for pair in truth["pairs"])
    assert (scored()["recall"], scored()["paper_recall"]) == (pytest.approx(1 - lost / len(truth["pairs"])), 1)
    with pytest.raises(RestoreError, match="already holds files"):
        api.simulate(PHOTOS[:2], tmp_path / "a", settings)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[search]\ntopk = 5", "topk is not a setting"),
        ("zoom = 'big'", "zoom must be a number above 0"),
        ("cluster_fragments = 0", "a whole number above 0"),
        ("[assembly]\nthresholds = [0.5, 0.9]", "from the highest to the lowest"),
        ("zoom =", "Invalid value"),
    ],
)
def test_a_mistaken_setting_is_named(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(SettingsError, match=f"s.toml: .*{message}"):
        read_settings(tmp_path / "s.toml", Settings())
