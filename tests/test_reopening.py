"""New evidence takes apart what it touches, and an assembly's old id leads to what it became."""

import shutil

import numpy as np
import pytest
from support import PHOTOS, assemblies, f1, files_by_source, restore, table

from archive_restore import api
from archive_restore.archive.tables import JOIN, PLACEMENT
from archive_restore.clustering.labelling import first_members
from archive_restore.errors import SettingsError
from archive_restore.results.joins import among
from archive_restore.results.open_joins import Reopening, reopen_joins
from archive_restore.results.same_shapes import keep_same_shapes
from archive_restore.settings import Settings, SimulationSettings

SQUARE_WITH_A_TAIL = [(0, 1), (1, 2), (2, 3), (0, 3), (3, 4)]


def one_assembly(count):
    placed = np.zeros(count, PLACEMENT)
    placed["id"] = placed["reverse_side"] = np.arange(count)
    placed["rotation"] = 1
    placed["translation"] = 100 * np.arange(count)
    return placed


@pytest.mark.parametrize(
    ("reopening", "doubtful", "locked", "parts"),
    [
        (Reopening.OPEN_JOINS, [], [], [0, 0, 0, 0, 4]),
        (Reopening.OPEN_JOINS, [], [4], [0, 0, 0, 0, 0]),
        (Reopening.OPEN_JOINS, [1], [], [0, 1, 2, 3, 4]),  # a doubtful join closes no loop
        (Reopening.ALL_JOINS, [], [0], [0, 0, 2, 3, 4]),
    ],
)
def test_locks_and_loops_of_sure_joins_stand_firm(reopening, doubtful, locked, parts):
    placed = one_assembly(5)
    joins = np.zeros(5, JOIN)
    joins["a"], joins["b"] = np.transpose(SQUARE_WITH_A_TAIL)
    joins["probability"] = 0.999
    joins["probability"][doubtful] = 0.9
    joins["locked"][locked] = True
    breakage = reopen_joins(among(joins, placed["id"]), placed, np.full(5, reopening))
    assert first_members(breakage.parts).tolist() == parts
    assert breakage.overturned.all() == (len(set(parts)) > 1)


@pytest.mark.parametrize(("moved_px", "kept"), [(0.5, True), (10, False)])
def test_an_assembly_keeps_its_placements_only_if_it_keeps_its_shape(moved_px, kept):
    before = one_assembly(4)
    placed = before.copy()
    placed["translation"][2] += moved_px
    placed["rotation"] *= 1j
    placed["translation"] = 1j * placed["translation"] + 30
    keep_same_shapes(placed, before, np.ones(4, bool), np.full(4, 100.0**2))
    assert (placed == before).all() == kept


def in_boxes(whole, folder, boxes, **options):
    """Restores after each box, and gives the assemblies each time."""
    (folder / "scans").mkdir()
    shutil.copy(whole / "truth.json", folder)
    for box in boxes:
        for file in box:
            shutil.copy(whole / "scans" / file, folder / "scans")
        restore(folder, **options)
        yield assemblies(folder / "out")


def test_strips_that_come_in_two_boxes_end_as_in_one(shredded, tmp_path):
    files = [file for source in files_by_source(shredded).values() for file in source]
    late = files[3::4]
    _, last = in_boxes(shredded, tmp_path, [set(files) - set(late), late])
    assert last == assemblies(shredded / "out") and f1(tmp_path) == f1(shredded)


@pytest.mark.parametrize("cluster_fragments", [1024, 20])
def test_boxes_end_as_one_delivery_and_every_id_leads_to_what_it_became(
    restored, tmp_path, cluster_fragments, monkeypatch
):
    monkeypatch.setattr("archive_restore.stages.merge_joins.FRAGMENTS_PER_SHARE", cluster_fragments)
    monkeypatch.setattr("archive_restore.stages.reopen.OLD_FOR_EACH_NEW", 1)  # so that firm cores stay
    files = np.random.default_rng(0).permutation(sorted(path.name for path in (restored / "scans").iterdir()))
    settings = Settings(cluster_fragments=cluster_fragments)
    *earlier, last = in_boxes(restored, tmp_path, np.array_split(files, 3), settings=settings)
    assert last == assemblies(restored / "out") and f1(tmp_path) == 1

    api.gc(tmp_path / "archive", idle_minutes=0)
    api.export(tmp_path / "archive", tmp_path / "again", pictures=False)
    became = {row["former"]: (row["assembly"], int(row["fragments"])) for row in table(tmp_path / "again/lineage.csv")}
    for former, members in (earlier[0] | earlier[1]).items():
        (heir,) = (name for name in last if members <= last[name])
        assert former == heir or became[former] == (heir, len(members))
    with pytest.raises(SettingsError, match=f"{former} has become {heir}"):
        api.results(tmp_path / "archive").image(former)


def test_lineage_follows_a_split_a_withdrawal_and_a_verdict(own_result):
    def became(former):
        api.export(own_result / "archive", own_result / "out", pictures=False)
        rows = table(own_result / "out/lineage.csv")
        return {row["assembly"]: int(row["fragments"]) for row in rows if row["former"] == former}

    files = files_by_source(own_result)["chelsea"]
    (whole,) = (name for name, members in assemblies(own_result / "out").items() if files[0] in members)
    api.remove(files[2:9], own_result / "archive")
    restore(own_result)
    parts = {name: members for name, members in assemblies(own_result / "out").items() if members <= set(files)}
    assert len(parts) > 1 and became(whole) == {name: len(members) for name, members in parts.items()} | {"": 7}

    pair = next(name for name, members in parts.items() if len(members) == 2)
    (own_result / "v.csv").write_text(f"a,b,verdict\n{','.join(parts[pair])},wrong")
    api.verdicts(own_result / "v.csv", own_result / "archive")
    assert list(became(pair).values()) == [1, 1]


@pytest.mark.parametrize("versos", [6, 5])
def test_a_lock_on_two_sided_pieces_can_be_lifted_after_a_new_box(heap, tmp_path, versos):
    def give(row):
        (tmp_path / "v.csv").write_text(f"a,b,verdict,pose\n{row}")
        api.verdicts(tmp_path / "v.csv", tmp_path / "archive")

    def joins_made():
        restore(tmp_path)
        return {(row["a"], row["b"]) for row in table(tmp_path / "out/joins.csv") if row["used"] == "1"}

    api.simulate(PHOTOS[1:2], tmp_path, SimulationSettings(pieces=(6, 6), longest_side_px=300, two_sided=True))
    backs = sorted(path for path in (tmp_path / "scans").iterdir() if "verso" in path.name)
    for path in backs[versos:]:
        path.unlink()
    before = joins_made()
    pieces = {row["file"]: row["fragment"] for row in table(tmp_path / "out/placements.csv")}
    pair = ",".join(pieces[path.name.replace("verso", "recto")] for path in (backs[5], backs[0]))
    give(f"{pair},right,angle=0 x=900 y=0")
    shutil.copy(heap / "scans" / files_by_source(heap)["chelsea"][0], tmp_path / "scans")
    assert joins_made() != before
    give(f"{pair},undo,")
    assert joins_made() == before


def test_one_run_is_enough_after_a_verdict_that_had_to_wait(own_result):
    archive = own_result / "archive"
    a, b, _, other = files_by_source(own_result)["coffee"][:4]
    api.remove([other], archive)
    (own_result / "v.csv").write_text(f"a,b,verdict\n{a},{b},never")
    api.verdicts(own_result / "v.csv", archive)
    api.remove([other], archive, undo=True)
    assert api.run(archive) and api.status(archive).up_to_date and not api.run(archive)
