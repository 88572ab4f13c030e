"""Tuning the encoder on an archive's own joins: when it is tried, when it is adopted, and how it is kept."""

import numpy as np
import pytest
from support import table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.assembly.correction import Correction
from archive_restore.models import encoder_tuning
from archive_restore.models.encoder import Encoder
from archive_restore.models.seam_examples import FACING, SeamExamples
from archive_restore.pipeline import self_tuning
from archive_restore.pipeline.self_tuning import Standing, has_helped, has_more_to_learn, may_gain
from archive_restore.settings import NetworkSettings, Settings
from archive_restore.stages import tune

FRAYED = Standing(
    400, loose_share=0.6, true_joins=100, ruled_right=0, correction=Correction(decoys=240, likely_seams=8)
)


def test_it_is_tried_only_where_much_is_loose_and_there_are_joins_to_learn_from():
    assert may_gain(FRAYED)
    assert not may_gain(FRAYED._replace(loose_share=0.05))
    assert not may_gain(FRAYED._replace(true_joins=10))
    assert not may_gain(FRAYED._replace(fragments=60))


def test_it_is_tried_again_only_with_much_more_to_learn():
    attempts = [{"fragments": 380, "ruled_right": 0}]
    assert has_more_to_learn(FRAYED, [], only_verdicts_are_new=False)
    assert not has_more_to_learn(FRAYED, attempts, only_verdicts_are_new=False)
    assert has_more_to_learn(FRAYED._replace(fragments=500), attempts, only_verdicts_are_new=False)
    assert not has_more_to_learn(FRAYED._replace(ruled_right=3), [], only_verdicts_are_new=True)
    assert has_more_to_learn(FRAYED._replace(ruled_right=40), attempts, only_verdicts_are_new=True)


def test_it_is_adopted_only_if_the_joins_gain_and_the_decoys_do_not():
    assert has_helped(FRAYED, FRAYED._replace(true_joins=150, correction=Correction(decoys=120, likely_seams=6)))
    assert not has_helped(FRAYED, FRAYED._replace(true_joins=150, correction=Correction(decoys=120, likely_seams=20)))
    assert not has_helped(FRAYED, FRAYED._replace(true_joins=90))


def test_a_batch_numbers_the_nodes_through_its_own_fragments():
    facing = np.array([(1, 2, 3, 5), (3, 5, 1, 2)], FACING)
    batch = SeamExamples(np.array([10, 20, 30, 40]), facing).draw_batch(np.random.default_rng(0))
    assert batch.fragments.tolist() == [1, 3]
    assert sorted(zip(batch.queries, batch.partners, strict=True)) == [(2, 25), (25, 2)]


@pytest.fixture
def tunings(shared_workers, workers, monkeypatch):
    """Has a small clean heap tuned once, briefly and in this process. It lists what each tuning was given."""
    monkeypatch.setattr(self_tuning, "may_gain", lambda _: True)
    monkeypatch.setattr(self_tuning, "has_helped", lambda *_: True)
    monkeypatch.setattr(self_tuning, "MOST_TUNINGS", 1)
    for name, value in {"AT_HOME_FOUND_SHARE": 2, "LEAST_LEARNT_JOINS": 1, "LEAST_HELD_OUT_JOINS": 1}.items():
        monkeypatch.setattr(tune, name, value)
    monkeypatch.setattr(tune, "HELD_OUT_EVERY", 4)
    for name, value in {"STEPS_PER_CHECK": 2, "MOST_CHECKS": 1, "LEAST_GAIN_PER_CHECK": -1}.items():
        monkeypatch.setattr(encoder_tuning, name, value)

    given = []
    tune_encoder = encoder_tuning.tune_encoder
    submit = workers.executor.submit

    def listed(*arguments):
        given.append(arguments)
        return tune_encoder(*arguments)

    def submit_or_tune_here(function, *arguments, **options):
        if function is tune._tune:
            return submit(lambda entry: entry, function(*arguments))
        return submit(function, *arguments, **options)

    monkeypatch.setattr(encoder_tuning, "tune_encoder", listed)
    monkeypatch.setattr(workers.executor, "submit", submit_or_tune_here)
    return given


def test_a_tuned_encoder_is_kept_made_again_after_damage_and_erased_with_a_scan(own_result, tunings):
    archive = own_result / "archive"
    before = Archive(archive)
    assert api.run(archive, settings=Settings(cluster_fragments=1000))  # other settings solve it afresh
    assert not api.run(archive)
    api.gc(archive)

    ((_, ribbons, learnt, held_out),) = tunings
    tuned = Archive(archive)
    (attempt,) = tuned.entries["tuning/torn"].metadata["attempts"]
    status = api.status(archive)
    assert (status.runs, status.up_to_date, status.tuned_on) == (2, True, {"torn": attempt["joins"]})
    assert tuned.under("nodes").keys().isdisjoint(before.under("nodes"))
    assert api.export(archive, own_result / "out", pictures=False).new == 0
    assert attempt["found_share"] > 0.5  # so the nodes that it took for partners do face each other
    assert set(learnt.facing[["a", "b"]].tolist()).isdisjoint(held_out.facing[["a", "b"]].tolist())

    segment = tuned.segment("tuning/torn")
    (encoder,) = tuned.segments.read([segment], "encoder")
    largest = max((archive / "segments" / segment.name).rglob("*"), key=lambda path: path.stat().st_size)
    largest.write_bytes(b"damaged")
    assert api.verify(archive).lost == []
    repaired = Archive(archive)
    assert np.array_equal(repaired.segments.read([repaired.segment("tuning/torn")], "encoder")[0], encoder)

    api.remove([table(own_result / "out/placements.csv")[0]["scan"]], archive, erase=True)
    assert not Archive(archive).under("tuning")
    assert not (archive / "segments" / repaired.segment("tuning/torn").name).exists()

    from_nothing = encoder_tuning.tune_encoder(Encoder(NetworkSettings()), ribbons, learnt, held_out)
    assert from_nothing.loss_after < from_nothing.loss_before
