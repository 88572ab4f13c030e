"""The main job, through the Python API, on a real Ray."""

import re
import shutil

import cv2
import numpy as np
import pytest
from support import PHOTOS, assemblies, f1, files_by_source, pixels, restore, save, table, truth_of

from archive_restore import api
from archive_restore.errors import RestoreError
from archive_restore.settings import SearchSettings, Settings, SimulationSettings
from archive_restore.simulation.variations import shrunk


def matrix_of(row):
    return np.array([[float(row[f"m{r}{c}"]) for c in range(3)] for r in range(2)])


def test_a_mixed_heap_comes_back_sorted_and_whole(restored):
    figures = api.evaluate(restored, restored / "out", archive=restored / "archive")
    assert [figures[name] for name in ("f1", "ari", "cluster_ari", "whole_sources", "fine_precision")] == [1] * 5
    assert figures["coarse_recall"] > 0.9 > figures["coarse_precision"] > 0
    assert table(restored / "out/rejected.csv") == []


def test_joins_name_fragments_and_hold_each_assembly_together(restored):
    assembly = {row["fragment"]: row["assembly"] for row in table(restored / "out/placements.csv")}
    joins = table(restored / "out/joins.csv")
    assert all((assembly[j["a"]] == assembly[j["b"]]) == (j["used"] == "1") for j in joins)
    assert {j[end] for j in joins if j["used"] == "1" for end in "ab"} == set(assembly)
    order = [(j["used"], float(j["probability"])) for j in joins]
    assert order == sorted(order, reverse=True)
    assert all(0 <= probability <= 1 for _, probability in order)


def test_a_restored_picture_is_the_original_with_no_hairlines_where_placements_say(restored):
    fragment = next(f for f in truth_of(restored)["fragments"].values() if f["source"] == "coffee")
    row = next(row for row in table(restored / "out/placements.csv") if row["file"] == fragment["file"])
    to_canvas = matrix_of(row) @ np.linalg.inv(np.vstack([fragment["matrix"], [0, 0, 1]]))
    original = shrunk(pixels(PHOTOS[1]), 380)
    drawn = pixels(restored / f"out/assemblies/{row['assembly']}.png")
    back = cv2.warpAffine(drawn, to_canvas, original.shape[1::-1], flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP)[
        3:-3, 3:-3
    ]
    assert back[..., 3].min() == 255
    assert np.abs(back[..., :3].astype(int) - original[3:-3, 3:-3]).mean() < 4
    assert np.allclose(sorted(drawn.shape[:2]), sorted(original.shape[:2]), atol=10), "it stands upright"


def test_file_names_and_their_order_are_no_evidence(restored, tmp_path):
    names = {path.name: f"box {n % 3}/{99 - n}.PNG" for n, path in enumerate(sorted((restored / "scans").iterdir()))}
    for old, new in names.items():
        save(tmp_path / "scans" / new, pixels(restored / "scans" / old))
    restore(tmp_path)
    expected = [row | {"file": names[row["file"]]} for row in table(restored / "out/placements.csv")]
    for row, wanted in zip(table(tmp_path / "out/placements.csv"), expected, strict=True):
        for cell, value in wanted.items():  # in other batches, the encoder rounds differently
            if re.fullmatch(r"m\d\d", cell):
                assert float(row[cell]) == pytest.approx(float(value), abs=0.1 if cell.endswith("2") else 1e-3)
            else:
                assert row[cell] == value


def test_bad_files_are_set_aside_with_their_causes_and_the_rest_is_restored(own_heap):
    scans, good = own_heap / "scans", next((own_heap / "scans").iterdir()).read_bytes()
    bad = {"empty.png": b"", "cut.png": good[: len(good) // 2], "text.jpg": b"hello", "IMG_1.CR2": b"II*\0"}
    for name, data in (bad | dict.fromkeys(("Thumbs.db", "._x.tif", "notes.txt"), b"clutter")).items():
        (scans / name).write_bytes(data)
    save(scans / "clear.png", np.zeros((50, 50, 4), np.uint8))
    (scans / "gone.png").symlink_to(scans / "nowhere")
    assert restore(own_heap).exported.rejected == 6
    reasons = {row["file"]: row["reason"] for row in table(own_heap / "out/rejected.csv")}
    causes = {"empty.png": "empty", "cut.png": "cut short", "text.jpg": "not a TIFF", "IMG_1.CR2": "camera raw"}
    for name, cause in (causes | {"clear.png": "transparent", "gone.png": "No such file"}).items():
        assert cause in reasons[name]
    assert f1(own_heap) == 1
    for name in reasons:
        (scans / name).unlink()
    assert restore(own_heap).exported.rejected == 0


def test_a_folder_with_no_scans_is_refused_and_nothing_is_made(tmp_path):
    for cause in ("does not exist", "holds no scans"):
        with pytest.raises(RestoreError, match=f"scans {cause}"):
            restore(tmp_path)
        (tmp_path / "scans").mkdir(exist_ok=True)
    assert [path.name for path in tmp_path.iterdir()] == ["scans"]


def test_a_folder_with_nothing_usable_still_gets_its_tables(tmp_path):
    save(tmp_path / "scans/empty plate.png", np.full((300, 300, 3), 90, np.uint8))
    (tmp_path / "scans/bad.png").write_bytes(b"?")
    done = restore(tmp_path, pictures=True).exported
    assert (done.fragments, done.rejected, done.set_aside, table(tmp_path / "out/placements.csv")) == (0, 1, 1, [])
    assert api.status(tmp_path / "archive").up_to_date


def test_a_picture_and_its_mirror_image_are_not_joined_along_their_borders(tmp_path):
    save(tmp_path / "offset.png", pixels(PHOTOS[3])[::-1])
    api.simulate([PHOTOS[3], tmp_path / "offset.png"], tmp_path)
    assert restore(tmp_path).exported.assemblies == 2
    assert f1(tmp_path) == 1


def test_one_fragment_and_then_strangers_each_stay_alone(heap, tmp_path):
    (tmp_path / "scans").mkdir()
    for count, files in enumerate(files_by_source(heap).values(), 1):
        shutil.copy(heap / "scans" / files[5], tmp_path / "scans")
        if count != 2:
            done = restore(tmp_path, pictures=True).exported
            assert (done.fragments, done.lone, done.joins) == (count, count, 0)
    for name, (file,) in assemblies(tmp_path / "out").items():
        assert (
            pixels(tmp_path / f"out/assemblies/{name}.png")[..., 3].sum() == pixels(heap / "scans" / file)[..., 3].sum()
        )


def test_with_half_of_each_picture_missing_no_join_is_wrong(own_heap):
    for files in files_by_source(own_heap).values():
        for file in files[6:]:
            (own_heap / "scans" / file).unlink()
    assert restore(own_heap).exported.lone <= 1
    assert api.evaluate(own_heap, own_heap / "out")["precision"] == 1


def test_parts_of_one_source_that_do_not_touch_share_a_cluster(tmp_path):
    for name, colour in (("sepia", (1, 0.8, 0.55)), ("blue", (0.5, 0.7, 1))):
        save(tmp_path / f"{name}.png", (cv2.resize(pixels(PHOTOS[3]), (900, 260))[..., :1] * colour).astype(np.uint8))
    api.simulate([tmp_path / "sepia.png", tmp_path / "blue.png"], tmp_path, SimulationSettings(pieces=(28, 28)))
    for files in files_by_source(tmp_path).values():
        for file in files[9:19]:
            (tmp_path / "scans" / file).unlink()
    restore(tmp_path)
    rows, source = (
        table(tmp_path / "out/placements.csv"),
        {f: s for s, files in files_by_source(tmp_path).items() for f in files},
    )
    assert len({row["assembly"] for row in rows}) >= 4
    assert len({(row["cluster"], source[row["file"]]) for row in rows}) == len({row["cluster"] for row in rows}) == 2


def test_rounds_heal_a_source_that_is_larger_than_a_cluster_over_a_sharded_index(tmp_path):
    save(tmp_path / "large.png", cv2.resize(pixels(PHOTOS[3]), None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC))
    api.simulate([tmp_path / "large.png"], tmp_path, SimulationSettings(pieces=(480, 480)))
    done = restore(tmp_path, settings=Settings(cluster_fragments=64, search=SearchSettings(shard_megabytes=1)))
    assert done.exported.assemblies == 1
    assert f1(tmp_path) > 0.995


def test_the_papers_hard_damage_is_restored(tmp_path):
    api.simulate(PHOTOS, tmp_path, SimulationSettings(damage="hard"))
    restore(tmp_path)
    figures = api.evaluate(tmp_path, tmp_path / "out")
    assert figures["f1"] > 0.95
    assert figures["precision"] > 0.99


def test_an_archive_and_an_export_inside_the_scans_are_not_taken_for_scans(own_heap):
    scans = own_heap / "scans"
    api.restore(scans, scans / "archive", scans / "out")
    again = api.restore(scans, scans / "archive", scans / "out")
    assert (again.ingested.read, again.changed, again.exported.fragments) == (0, False, 36)
