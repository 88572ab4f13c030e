import json
import shutil

import cv2
import numpy as np
import pypdf
import pytest
from support import PHOTOS, assemblies, pixels, restore, save, table, truth_of

from archive_restore import api
from archive_restore.settings import Settings, SimulationSettings, TrainingSettings


def figures(folder):
    return api.evaluate(folder, folder / "out")


def rewritten(shredded, folder, change):
    """A copy of the set in which `change` has made new pixels, and their matrix onto the old, of each strip."""
    truth = truth_of(shredded)
    for number, fragment in enumerate(truth["fragments"].values()):
        rgba, matrix = change(number, pixels(shredded / "scans" / fragment["file"]))
        fragment["file"] = f"{number}.png"
        save(folder / "scans" / fragment["file"], np.ascontiguousarray(rgba))
        fragment["at"] = (np.linalg.inv(np.r_[matrix, [[0, 0, 1]]]) @ [*fragment["at"], 1])[:2].tolist()
        fragment["matrix"] = (fragment["matrix"] @ np.r_[matrix, [[0, 0, 1]]]).tolist()
    (folder / "truth.json").write_text(json.dumps(truth))


def test_strips_are_recognised_ordered_and_cut_into_pages(shredded):
    scores, truth = figures(shredded), truth_of(shredded)["fragments"].values()
    assert scores["precision"] == 1 and scores["paper_accuracy"] == 1 and scores["ari"] == 1
    assert {row["matched_as"] for row in table(shredded / "out/placements.csv")} == {"strips"}
    assert any(fragment["turned"] for fragment in truth)


def test_blank_strips_are_counted_and_join_nothing(shredded):
    blank = {f["file"] for f in truth_of(shredded)["fragments"].values() if f["unscored"]}
    assert len(blank) >= 4 and api.status(shredded / "archive").blank == len(blank)
    assert {row["file"] for row in table(shredded / "out/set_aside.csv") if row["what"] == "blank strip"} == blank
    assert all(len(files) == 1 for files in assemblies(shredded / "out").values() if files & blank)


def test_pages_come_out_straight_and_upright_as_pictures_and_one_pdf(shredded):
    truth = {f["file"]: f["source"] for f in truth_of(shredded)["fragments"].values()}
    pages = {name: truth[min(files)] for name, files in assemblies(shredded / "out").items() if len(files) > 1}
    for name, source in pages.items():
        restored, original = pixels(shredded / f"out/assemblies/{name}.png"), pixels(shredded / f"pages/{source}.png")
        inner = cv2.GaussianBlur(restored[200:700, 150:650, 1], (0, 0), 3)
        assert (restored[50:-50, 30:-30, 3] > 0).mean() > 0.99
        assert cv2.matchTemplate(cv2.GaussianBlur(original[..., 1], (0, 0), 3), inner, cv2.TM_CCOEFF_NORMED).max() > 0.5
    assert len(pypdf.PdfReader(shredded / "out/pages.pdf").pages) == len(pages) == 2


def test_strips_sideways_tilted_and_at_another_resolution_beside_torn_pieces(shredded, heap, tmp_path):
    def change(number, rgba):
        rotation = 1.5 * np.exp(1j * np.radians((90, -90, 7, 200)[number % 4]))
        corners = rotation * np.array([0, rgba.shape[1], 1j * len(rgba), rgba.shape[1] + 1j * len(rgba)])
        matrix = np.array(
            [[rotation.real, -rotation.imag, -corners.real.min()], [rotation.imag, rotation.real, -corners.imag.min()]]
        )
        size = int(np.ptp(corners.real)) + 1, int(np.ptp(corners.imag)) + 1
        turned = cv2.warpAffine(cv2.cvtColor(rgba, cv2.COLOR_RGBA2mRGBA), matrix, size)
        return cv2.cvtColor(turned, cv2.COLOR_mRGBA2RGBA), cv2.invertAffineTransform(matrix)

    rewritten(shredded, tmp_path, change)
    shutil.copytree(heap / "scans", tmp_path / "scans", dirs_exist_ok=True)
    restore(tmp_path)
    assert figures(tmp_path)["paper_accuracy"] == 1
    assert api.evaluate(heap, tmp_path / "out")["f1"] == 1
    assert api.status(tmp_path / "archive").materials["torn"] == 36


def test_a_missing_strip_leaves_a_gap_until_it_comes(shredded, tmp_path):
    truth = truth_of(shredded)
    shutil.copytree(shredded / "scans", tmp_path / "scans")
    shutil.copy(shredded / "truth.json", tmp_path)
    file = truth["fragments"][truth["pairs"][10][0]]["file"]
    shutil.move(tmp_path / "scans" / file, tmp_path / file)
    assert restore(tmp_path).exported.assemblies == 3 and figures(tmp_path)["precision"] == 1
    shutil.move(tmp_path / file, tmp_path / "scans" / file)
    assert restore(tmp_path).exported.assemblies == 2 and figures(tmp_path)["paper_accuracy"] == 1


def test_small_clusters_reach_the_same_pages(shredded, tmp_path):
    for name in ("scans", "truth.json"):
        (tmp_path / name).symlink_to(shredded / name)
    restore(tmp_path, settings=Settings(cluster_fragments=32))
    assert figures(tmp_path)["paper_accuracy"] == 1


def test_colour_strips_on_sheets(tmp_path):
    save(tmp_path / "picture.png", cv2.resize(pixels(PHOTOS[1]), (1300, 1750), interpolation=cv2.INTER_CUBIC))
    api.simulate([tmp_path / "picture.png"], tmp_path, SimulationSettings(material="strips", plates="blue"))
    restore(tmp_path)
    assert figures(tmp_path)["found"] == 1 and figures(tmp_path)["precision"] == 1
    assert figures(tmp_path)["recall"] > 0.9


@pytest.mark.parametrize("material", ["strips", "fresco"])
def test_training_goes_on_from_the_shipped_weights_of_each_material(material, tmp_path, monkeypatch):
    from archive_restore.materials.weights_folders import Models
    from archive_restore.models.weights import ENCODER

    for large_heaps in ("FIND_SHARE", "ONE_WALL_SHARE"):
        monkeypatch.setattr(f"archive_restore.materials.fresco.practice_finds.{large_heaps}", 0)
    monkeypatch.setattr("archive_restore.materials.fresco.practice_finds.MOST_PICTURES", 2)
    settings = TrainingSettings(encoder_steps=2, heaps=3, pair_steps=2)
    api.train(PHOTOS[:2], tmp_path, material=material, settings=settings, start_from="shipped", seed=1)
    trained = Models([tmp_path])
    assert list(trained) == [material] and trained[material].digest(ENCODER) != Models()[material].digest(ENCODER)
