import shutil
import tarfile
from pathlib import Path

import pytest
from support import pixels, restore, table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.archive.manifests import manifest_name
from archive_restore.errors import ArchiveError, DamageError

pytestmark = pytest.mark.usefixtures("shared_ray")


def damage(archive, kind, column):
    entry = (
        next(iter(Archive(archive).under(kind).values()))
        if kind != "result"
        else Archive(archive).entries["result/layout"]
    )
    (path,) = (p for p in (archive / "segments" / entry.segment.name / column / "c").rglob("*") if p.is_file())
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    return str(path)


def test_status_says_what_is_pending(own_heap):
    api.ingest(own_heap / "scans", own_heap / "archive")
    status = api.status(own_heap / "archive")
    assert (status.scans, status.fragments, status.assemblies, status.up_to_date) == (36, 36, 0, False)
    assert status.pending == {"describe": 36, "place": 36, "take_out": 0}
    with pytest.raises(ArchiveError, match="use `run` first"):
        api.export(own_heap / "archive", own_heap / "out")
    api.run(own_heap / "archive")
    status = api.status(own_heap / "archive")
    assert (status.assemblies, status.up_to_date, sum(status.pending.values())) == (3, True, 0)
    assert status.bytes == sum(path.stat().st_size for path in (own_heap / "archive").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("kind", "column"), [("nodes", "nodes"), ("index", "stretches"), ("result", "placements"), ("scans", "files")]
)
def test_verify_names_the_damage_and_makes_it_good(restored, own_archive, tmp_path, kind, column):
    path = damage(own_archive, kind, column)
    done = api.verify(own_archive)
    assert (done.repaired, done.lost) == ([f"{path} does not match its checksum"], [])
    assert api.verify(own_archive).repaired == []
    api.export(own_archive, tmp_path / "out")
    assert (tmp_path / "out/placements.csv").read_bytes() == (restored / "out/placements.csv").read_bytes()


def test_damaged_scans_whose_files_are_gone_are_reported_and_kept(own_heap):
    restore(own_heap)
    path = damage(own_heap / "archive", "scans", "files")
    shutil.rmtree(own_heap / "scans")
    (message,) = api.verify(own_heap / "archive").lost
    assert path in message
    assert api.export(own_heap / "archive", own_heap / "out", pictures=False).fragments == 36
    with pytest.raises(DamageError, match=path):
        api.export(own_heap / "archive", own_heap / "out")


def test_a_damaged_manifest_is_named_and_the_archive_salvaged(restored, own_archive, tmp_path):
    (own_archive / manifest_name(Archive(own_archive).entries["result/layout"].order)).write_text("{")
    with pytest.raises(DamageError, match="manifests/"):
        api.status(own_archive)
    assert len(api.verify(own_archive).repaired) == 1
    api.export(own_archive, tmp_path / "out", pictures=False)
    assert (tmp_path / "out/placements.csv").read_bytes() == (restored / "out/placements.csv").read_bytes()


def test_an_archive_of_format_1_opens_whole(tmp_path):
    """Never remake this fixture: it stands for the archives that users have."""
    with tarfile.open(Path(__file__).with_name("format-1.tar.gz")) as packed:
        packed.extractall(tmp_path, filter="data")
    status = api.status(tmp_path / "archive")
    assert (status.scans, status.fragments, status.rejected, status.withdrawn, status.assemblies) == (6, 3, 1, 1, 2)
    api.export(tmp_path / "archive", tmp_path / "out")
    for expected in (tmp_path / "expected").iterdir():
        rows = table(expected)
        assert [{column: row[column] for column in rows[0]} for row in table(tmp_path / "out" / expected.name)] == rows
    assert all(pixels(path)[..., 3].any() for path in (tmp_path / "out/assemblies").iterdir())
    assert api.verify(tmp_path / "archive").repaired == []
    api.remove(["spare.png"], tmp_path / "archive", undo=True)
    assert api.run(tmp_path / "archive")
    assert api.status(tmp_path / "archive").assemblies == 2
