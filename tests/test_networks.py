from types import SimpleNamespace

import lightgbm
import numpy as np
import pytest
import torch
from support import pixels

from archive_restore.geometry.ribbon import trace_ribbon
from archive_restore.materials.weights_folders import Models
from archive_restore.models import precision
from archive_restore.models.encoder import DirectedConv, Encoder
from archive_restore.models.patches import Rings
from archive_restore.models.trees import Trees, reason_code
from archive_restore.models.weights import ENCODER


@pytest.mark.parametrize(("major", "native"), [(7, False), (8, True)], ids=["T4", "A10"])
def test_a_card_computes_in_bfloat16_only_if_it_need_not_emulate_it(major, native, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(major=major))
    monkeypatch.setattr(torch.cuda, "_check_bf16_tensor_supported", lambda device: True)
    assert torch.cuda.is_bf16_supported(), "asked plainly, torch says yes of both"
    with precision.mixed_precision(torch.device("cuda")):
        assert torch.is_autocast_enabled("cuda") == native


def test_bfloat16_costs_less_than_a_hundredth_of_a_descriptors_similarity(heap, monkeypatch):
    weights = Models()["torn"]
    encoder = weights.load(Encoder(weights.networks), ENCODER)
    ribbon = trace_ribbon(pixels(min((heap / "scans").iterdir())), 1.0)
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda device: False)
    (exact,) = encoder.describe([ribbon])
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda device: True)
    (rounded,) = encoder.describe([ribbon])
    assert (rounded != exact).any()
    assert (rounded * exact).sum(axis=1).min() > 0.99


def test_a_convolution_tells_behind_from_ahead_and_stays_on_its_own_outline():
    conv = DirectedConv(1)
    conv.load_state_dict({"linear.weight": torch.tensor([[100.0, 10, 1]]), "linear.bias": torch.zeros(1)})
    neighbours = Rings(torch.tensor([3, 4])).neighbours((-1, 0, 1))
    assert conv(torch.arange(1.0, 8)[:, None], neighbours).flatten().tolist() == [312, 123, 231, 745, 456, 567, 674]


def test_the_trees_find_their_columns_by_name_and_say_which_feature_decided():
    features = np.random.default_rng(0).normal(size=(400, 3))
    data = lightgbm.Dataset(features, features[:, 1] > 0, feature_name=["noise", "cause", "more_noise"])
    booster = lightgbm.train({"objective": "binary", "num_threads": 1, "verbose": -1}, data, num_boost_round=20)
    trees = Trees(booster, ["cause", "unread", "more_noise", "noise"])
    rows = np.array([[2.0, 0, 0, 0], [-2, 0, 0, 0]])
    assert trees(rows).round().tolist() == [1, 0]
    assert trees.reasons(rows)[:, 0].tolist() == [reason_code("cause"), -reason_code("cause")]
