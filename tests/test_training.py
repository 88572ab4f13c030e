import json
import os

import numpy as np
import pytest
import torch
from support import PHOTOS, pixels, truth_of

from archive_restore import api
from archive_restore.errors import RestoreError, SettingsError, WeightsError
from archive_restore.geometry.ribbon import Ribbon, trace_ribbon
from archive_restore.matching.constraints import CONSTRAINT
from archive_restore.materials.registry import DEFAULT_MATERIAL, material_named
from archive_restore.materials.torn.encoder_loss import ContrastiveLoss
from archive_restore.materials.weights_folders import Models, read_weights
from archive_restore.models.encoder import Encoder
from archive_restore.models.weights import ENCODER, NETWORKS, SURVEYOR, TREES
from archive_restore.settings import NetworkSettings, Settings, SimulationSettings, TrainingSettings, read_settings
from archive_restore.training import train, training_loop
from archive_restore.training.drawing_ahead import computed_ahead
from archive_restore.training.known_seams import UNLABELLED, OpenSeams, label_seams, seams_meant
from archive_restore.training.weights_output import PROVENANCE, WeightsOutput

TINY = TrainingSettings(
    NetworkSettings(16, 1, 2, 32, 2, 32, 1, 2, 4, 4),
    encoder_steps=70,
    heaps=4,
    pair_steps=3,
    segmenter_steps=3,
    surveyor_steps=2,
)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_interrupted_training_ends_with_the_weights_of_an_unbroken_one_with_other_workers_and_they_run(
    heap, tmp_path, monkeypatch
):
    monkeypatch.setattr(training_loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("archive_restore.materials.torn.practice_papers.MOST_PICTURES", 4)
    monkeypatch.setattr("archive_restore.training.surveyor_loss.FIRST_VIEWS", 4)
    monkeypatch.setattr(train, "worker_count", lambda: 2)
    api.train(PHOTOS[:2], tmp_path / "unbroken", settings=TINY, device="cpu")
    steps = []
    stops = [30]
    loss = ContrastiveLoss.__call__

    def interrupted(self, network, step, examples):
        if step in stops:
            stops.clear()
            raise KeyboardInterrupt
        steps.append(step)
        return loss(self, network, step, examples)

    monkeypatch.setattr(ContrastiveLoss, "__call__", interrupted)
    monkeypatch.setattr(train, "worker_count", lambda: 0)
    with pytest.raises(KeyboardInterrupt):
        api.train(PHOTOS[:2], tmp_path / "resumed", settings=TINY, device="cpu")
    for _ in ("resumed", "repeated"):
        api.train(PHOTOS[:2], tmp_path / "resumed", settings=TINY, device="cpu")
        assert steps == list(range(70))
        assert read_weights(tmp_path / "resumed").files == read_weights(tmp_path / "unbroken").files
    with pytest.raises(SettingsError, match="other pictures"):
        api.train(PHOTOS[2:3], tmp_path / "resumed", settings=TINY)
    done = api.restore(heap / "scans", tmp_path / "archive", tmp_path / "out", weights=tmp_path / "resumed")
    assert done.exported.fragments == 36


def test_one_network_is_trained_alone_and_the_others_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(train, "worker_count", lambda: 0)
    monkeypatch.setattr("archive_restore.training.surveyor_loss.FIRST_VIEWS", 4)
    api.train(PHOTOS[:1], tmp_path, settings=TINY, only="surveyor", device="cpu")
    shipped = read_weights(material_named("torn").shipped_weights).files
    assert [name for name, data in read_weights(tmp_path).files.items() if data != shipped[name]] == [SURVEYOR]
    (tmp_path / SURVEYOR).unlink()  # as release 0.2.0 wrote its folders
    assert read_weights(tmp_path).files == shipped


def test_training_lowers_the_loss(tmp_path):
    torch.manual_seed(0)
    encoder = Encoder(TINY.networks)
    loss = material_named("torn").trainer.encoder_loss([pixels(PHOTOS[3])], seed=0, batch_scale=1)
    losses = list(training_loop.optimise(encoder, loss, 60, tmp_path / "checkpoint.pt", workers=0))
    assert np.mean(losses[-5:]) < np.mean(losses[:5]) - 1


def number_and_process(number):
    return number, os.getpid()


def test_workers_share_the_numbers_and_hand_them_back_in_order():
    numbers, processes = zip(*computed_ahead(number_and_process, range(3, 9), 2, ahead_per_worker=2), strict=True)
    assert numbers == (3, 4, 5, 6, 7, 8)
    assert len(set(processes) - {os.getpid()}) == 2


@pytest.mark.parametrize("name", [TREES, ENCODER, PROVENANCE, "checkpoints/plan.json", "checkpoints/encoder.pt"])
def test_training_refuses_to_overwrite_a_file_of_the_user(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(SettingsError, match=f"{name} was not written by this training"):
        api.train(PHOTOS[:1], tmp_path, settings=TINY)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_weights_are_replaced_only_by_the_same_training_and_only_if_unchanged(tmp_path):
    output = WeightsOutput(tmp_path, "first")
    output.write({TREES: b"one"})
    output.write({TREES: b"two"})
    with pytest.raises(SettingsError, match="another training"):
        WeightsOutput(tmp_path, "second").write({TREES: b"three"})
    assert (tmp_path / TREES).read_bytes() == b"two"
    (tmp_path / TREES).write_bytes(b"edited")
    with pytest.raises(SettingsError, match="has changed since"):
        output.write({TREES: b"two"})
    assert (tmp_path / TREES).read_bytes() == b"edited"


def test_a_refit_refuses_to_overwrite_a_file_of_the_user(restored, tmp_path):
    truth = truth_of(restored)
    rows = [",".join(truth["fragments"][end]["file"] for end in pair) for pair in truth["pairs"]]
    (tmp_path / "known.csv").write_text("\n".join(["a,b", *rows]))
    (tmp_path / TREES).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(SettingsError, match=f"{TREES} was not written by this training"):
        api.refit(restored / "archive", tmp_path, joins=tmp_path / "known.csv")
    assert contents(tmp_path) == before


def test_a_refit_takes_a_right_pairs_best_seam_as_right_and_its_rivals_and_a_wrong_pair_as_wrong():
    known = np.zeros(2, CONSTRAINT)
    known[["a", "b", "right"]] = [(0, 1, True), (2, 3, False)]
    known["rotation"] = np.nan
    seams = OpenSeams(
        pairs=np.array([(0, 1), (0, 1), (0, 2), (0, 3), (2, 3)]),
        places=np.array([(200, 200), (0, 0), (5, 0), (100, 0), (300, 300)]),
        scores=np.array([1, 2, 3, 4, 5]),
    )
    hypotheses = np.zeros(5, CONSTRAINT)
    hypotheses["a"], hypotheses["b"] = seams.pairs.T
    hypotheses["rotation"] = 1
    hypotheses["translation"] = [100, 200, 0, 0, 100]
    shapes = np.zeros(4, complex), np.full(4, 100.0**2)
    labels = label_seams(seams, known, seams_meant(hypotheses, known, *shapes), known)
    assert labels.right.tolist() == [False, True, False, False, False]
    assert (labels.groups != UNLABELLED).tolist() == [False, True, True, False, True]
    assert labels.groups[1] == labels.groups[2] != labels.groups[4]

    posed = np.array([(1, 0, True, 1, -100), (2, 3, False, 1, 200)], CONSTRAINT)
    labels = label_seams(seams, posed, seams_meant(hypotheses, posed, *shapes), posed)
    assert labels.right.tolist() == (labels.groups != UNLABELLED).tolist() == [True, False, False, False, False]


def test_a_training_cannot_start_from_networks_of_another_family(tmp_path):
    with pytest.raises(SettingsError, match="is for torn: strips cannot start from it"):
        api.train(PHOTOS[:1], tmp_path, material="strips", start_from=Models()["torn"].folder)
    assert not any(tmp_path.iterdir())


def test_simulation_refuses_to_overwrite_a_truth(tmp_path):
    (tmp_path / "truth.json").write_text("mine")
    with pytest.raises(RestoreError, match=r"truth\.json is there already"):
        api.simulate(PHOTOS[:1], tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / "truth.json"]
    assert (tmp_path / "truth.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"material": "torn", "slabs": True}, "slabs"),
        ({"material": "strips", "slabs": True}, "slabs"),
        ({"material": "strips", "two_sided": True}, "two sides"),
        ({"material": "strips", "foreign_share": 0.1}, "foreign share"),
        ({"material": "fresco", "two_sided": True}, "two sides"),
        ({"material": "fresco", "slabs": True, "plates": "blue"}, "no plate"),
        ({"material": "vellum"}, "no material"),
    ],
)
def test_an_option_that_a_material_lacks_is_refused_before_anything_is_written(tmp_path, options, message):
    with pytest.raises(SettingsError, match=message):
        api.simulate(PHOTOS[:1], tmp_path, SimulationSettings(**options))
    assert not any(tmp_path.iterdir())


def test_a_set_of_no_stated_material_is_of_the_default_one(tmp_path):
    api.simulate(PHOTOS[:1], tmp_path, SimulationSettings(material="", pieces=(2, 2), longest_side_px=100))
    assert truth_of(tmp_path)["material"] == DEFAULT_MATERIAL.name


def test_descriptors_do_not_depend_on_angle_starting_point_or_company(heap, monkeypatch):
    # The rounding of bfloat16 would hide a small dependence. In float32 only that of the moved points is left.
    monkeypatch.setattr("archive_restore.models.precision.has_native_bfloat16", lambda device: False)
    weights = Models()["torn"]
    encoder = weights.load(Encoder(weights.networks), ENCODER)
    ribbon, other = (trace_ribbon(pixels(path), 1.0) for path in sorted((heap / "scans").iterdir())[:2])
    moved = Ribbon(np.roll(ribbon.points * np.complex64(np.exp(1j)) + 50, 10), np.roll(ribbon.colours, 10, axis=0))
    assert np.allclose(
        np.roll(encoder.describe([ribbon])[0], 5, axis=0), encoder.describe([other, moved])[1], atol=1e-4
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
