import os
import shutil
from dataclasses import replace

import pytest
from support import PHOTOS, assemblies, f1, files_by_source, pixels, restore, save, table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.errors import RestoreError, WeightsError
from archive_restore.materials.registry import material_named
from archive_restore.models.weights import TREES
from archive_restore.results.inventory import Inventory
from archive_restore.settings import AssemblySettings, Settings, SimulationSettings
from archive_restore.stages import ingest


def test_new_fragments_unite_old_assemblies_and_the_untouched_keep_their_ids_and_pictures(heap, own_heap):
    astronaut, *_ = files_by_source(heap).values()
    for file in astronaut[3:9]:
        (own_heap / "scans" / file).unlink()
    restore(own_heap, pictures=True)
    before, out = assemblies(own_heap / "out"), own_heap / "out"
    parts = {name for name, files in before.items() if files <= set(astronaut)}
    drawn = {name: (out / f"assemblies/{name}.png").stat().st_mtime_ns for name in before.keys() - parts}
    assert len(parts) >= 2
    for file in astronaut[3:9]:
        shutil.copy(heap / "scans" / file, own_heap / "scans")
    done = restore(own_heap, pictures=True)
    assert (done.ingested.read, done.ingested.unchanged, done.exported.new, f1(own_heap)) == (6, 30, 1, 1)
    assert {name: (out / f"assemblies/{name}.png").stat().st_mtime_ns for name in drawn} == drawn
    (new,) = (row for row in table(out / "assemblies.csv") if row["new"] == "1")
    assert set(new["formerly"].split()) == parts
    assert {path.stem for path in (out / "assemblies").iterdir()} == {*drawn, new["assembly"]}


def test_unchanged_scans_are_not_read_and_nothing_is_computed(restored, own_archive, tmp_path):
    keys = set(Archive(own_archive).entries)
    done = api.restore(restored / "scans", own_archive, tmp_path / "out", pictures=False)
    assert (done.ingested.read, done.changed) == (0, False)
    assert set(Archive(own_archive).entries) == keys
    assert (tmp_path / "out/placements.csv").read_bytes() == (restored / "out/placements.csv").read_bytes()


def test_copies_are_stored_once_and_each_has_a_row(own_heap, monkeypatch):
    monkeypatch.setattr(ingest, "SCANS_PER_BATCH", 20)
    shutil.copytree(own_heap / "scans", own_heap / "scans/copies")
    assert restore(own_heap).exported.fragments == len(Inventory(Archive(own_heap / "archive")).batches.fragments) == 36
    rows = table(own_heap / "out/placements.csv")
    assert len(rows) == 72
    assert len({(row["fragment"], row["assembly"], row["m02"]) for row in rows}) == 36


def test_a_changed_scan_replaces_its_fragment_and_gc_clears_what_is_spent(own_heap):
    restore(own_heap)
    path = own_heap / "scans" / files_by_source(own_heap)["coffee"][4]
    ids = {row["file"]: row["fragment"] for row in table(own_heap / "out/placements.csv")}
    retouched = pixels(path).copy()
    retouched[..., 0] ^= 1
    save(path, retouched)
    os.utime(next(other for other in (own_heap / "scans").iterdir() if other != path))
    assert restore(own_heap).ingested.read == 2
    rows = table(own_heap / "out/placements.csv")
    assert [row["file"] for row in rows if row["fragment"] != ids[row["file"]]] == [path.name]
    assert (len(rows), f1(own_heap)) == (36, 1)
    size = api.status(own_heap / "archive").bytes
    assert api.gc(own_heap / "archive")[0] > 0
    assert api.status(own_heap / "archive").bytes < size
    assert api.verify(own_heap / "archive").repaired == []


def test_a_withdrawn_scan_leaves_at_once_stays_out_and_can_come_back(restored, own_archive, tmp_path):
    gone, out = files_by_source(restored)["chelsea"][3:9], tmp_path / "out"
    assert api.remove([*gone[:5], restored / "scans" / gone[5]], own_archive) == 6
    assert api.status(own_archive).pending["take_out"] == api.export(own_archive, out, pictures=False).waiting == 6
    assert not set(gone) & {row["file"] for row in table(out / "placements.csv")}
    done = api.restore(restored / "scans", own_archive, out)
    assert (done.ingested.withdrawn, done.exported.fragments) == (6, 30)
    assert len(assemblies(out)) >= 4, "the two ends no longer hold together"
    assert api.evaluate(restored, out)["precision"] == 1
    api.remove(gone, own_archive, undo=True)
    api.restore(restored / "scans", own_archive, out)
    assert assemblies(out) == assemblies(restored / "out")
    with pytest.raises(RestoreError, match=r"stranger\.png is not a scan"):
        api.remove(["stranger.png"], own_archive)


def test_boxes_with_the_same_file_names_do_not_replace_each_other_and_the_index_grows(tmp_path):
    archive, routers = tmp_path / "archive", []
    for box, pieces in enumerate((12, 6, 30)):
        api.simulate(
            [PHOTOS[box]],
            tmp_path / f"{box}",
            SimulationSettings(pieces=(pieces, pieces), longest_side_px=int(105 * pieces**0.5)),
        )
        for number, path in enumerate(sorted((tmp_path / f"{box}/scans").iterdir())):
            path.rename(path.with_name(f"{number}.png"))
        done = api.restore(tmp_path / f"{box}/scans", archive, tmp_path / "out", pictures=False)
        routers.append((*Archive(archive).under("router"), len(Archive(archive).under("index"))))
    assert (done.exported.fragments, done.exported.assemblies, done.exported.lone) == (48, 3, 0)
    assert routers[1] == (routers[0][0], 2), "a small box joins the saved index"
    assert routers[2][0] != routers[0][0], "an index that has been outgrown is trained again"
    with pytest.raises(RestoreError, match="ambiguous"):
        api.remove(["0.png"], archive)


def test_new_settings_and_weights_recompute_only_what_depends_on_them(restored, own_archive, tmp_path):
    def kept():
        return {key.split("/")[0] for key, entry in Archive(own_archive).entries.items() if before.get(key) == entry}

    before, settings = Archive(own_archive).entries, Settings(assembly=AssemblySettings(hypotheses=2))
    assert api.run(own_archive, settings=settings)
    assert kept() == {"scans", "recognised", "nodes", "router", "index", "candidates"}
    weights = shutil.copytree(material_named("torn").shipped_weights, tmp_path / "weights")
    (weights / TREES).write_text((weights / TREES).read_text() + "\n")
    assert api.run(own_archive, settings=settings, weights=weights)
    assert kept() == {"scans", "recognised", "nodes", "router", "index", "candidates"}
    assert api.run(own_archive, settings=replace(settings, zoom=0.8))
    assert kept() == {"scans", "recognised"}
    assert api.export(own_archive, tmp_path / "out", pictures=False).new == 0
    assert assemblies(tmp_path / "out") == assemblies(restored / "out")


def test_the_archive_remembers_settings_and_weights_until_others_or_the_defaults_are_asked_for(own_archive, tmp_path):
    weights = shutil.copytree(material_named("torn").shipped_weights, tmp_path / "weights")
    (weights / TREES).write_text((weights / TREES).read_text() + "\n")
    assert api.run(own_archive, settings=Settings(assembly=AssemblySettings(thresholds=(1.0,))), weights=weights)
    (weights / TREES).write_text("no trees")
    with pytest.raises(WeightsError):
        api.run(own_archive, weights=weights)
    shutil.rmtree(weights)
    api.gc(own_archive, idle_minutes=0)
    assert not api.run(own_archive)
    assert (api.status(own_archive).joins, api.status(own_archive).up_to_date) == (0, True)
    assert api.run(own_archive, settings=Settings())
    assert api.run(own_archive, defaults=True), "the weights had been kept"
    assert not api.run(own_archive) and api.status(own_archive).assemblies == 3
