import hashlib
import io
import json
import math
import zipfile
from xml.etree import ElementTree

import numpy as np
import pypdf
import pytest
import tifffile
from iiif_prezi3 import Manifest
from PIL import Image, ImageCms
from support import assemblies, pixels, restore, table

from archive_restore import api
from archive_restore.errors import SettingsError
from archive_restore.export import masters

BASE = "https://museum.example/restored"
NUMBER = "<b>Ω & 1"


@pytest.fixture(scope="module")
def taken(restored, tmp_path_factory):
    """The folder, and the name and files of one assembly."""
    import shutil

    folder = shutil.copytree(restored, tmp_path_factory.mktemp("masters") / "set")
    name, files = min(assemblies(folder / "out").items())
    (folder / "list.csv").write_text(f"file,inventory\n{min(files)},{NUMBER}\n", encoding="utf-8")
    restore(folder, catalogue=folder / "list.csv", dpi=400)
    ids = {row["fragment"] for row in table(folder / "out/placements.csv") if row["assembly"] == name}
    join = next(row for row in table(folder / "out/joins.csv") if row["a"] in ids)
    (folder / "v.csv").write_text(f"a,b,verdict\n{join['a']},{join['b']},right")
    api.verdicts(folder / "v.csv", folder / "archive", who="Ana")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(masters, "BLOCK_PX", 100)
        patch.setattr(masters, "TILE_PX", 128)
        api.export(
            folder / "archive", folder / "out", formats=["tiff", "ora", "iiif", "pdf"], only=[name], base_url=BASE
        )
    return folder, name, files


def test_the_tiff_has_its_dpi_and_profile_and_only_the_scans_pixels(taken):
    folder, name, files = taken
    assert [path.name for path in (folder / "out/tiff").iterdir()] == [f"{name}.tif"]
    with tifffile.TiffFile(path := folder / f"out/tiff/{name}.tif") as tiff:
        page = tiff.pages[0]
        assert page.is_tiled and page.resolution == pytest.approx((400, 400), rel=1e-4)
        assert "sRGB" in ImageCms.getProfileDescription(io.BytesIO(page.iccprofile))
    whole, area = pixels(path).astype(float), 0
    for row in (row for row in table(folder / "out/placements.csv") if row["file"] in files):
        scan = pixels(folder / "scans" / row["file"])
        y, x = np.nonzero(scan[..., 3])
        at = np.rint(np.array([[float(row[f"m{r}{c}"]) for c in range(3)] for r in range(2)]) @ [x, y, x**0]).astype(
            int
        )
        assert np.median(np.abs(whole[at[1], at[0], :3] - scan[y, x, :3])) < 4
        area += len(x)
    assert 0.97 * area < whole[..., 3].sum() / 255 <= 1.001 * area  # nothing is painted in


def test_the_layered_file_has_one_named_layer_a_piece(taken):
    folder, name, files = taken
    with zipfile.ZipFile(folder / f"out/ora/{name}.ora") as ora:
        first, root = ora.infolist()[0], ElementTree.fromstring(ora.read("stack.xml"))
        assert (first.filename, first.compress_type, ora.read(first)) == ("mimetype", 0, b"image/openraster")
        merged = Image.open(ora.open("mergedimage.png"))
        stacked, layers = Image.new("RGBA", (int(root.get("w")), int(root.get("h")))), root.findall("stack/layer")
        for layer in layers:
            stacked.alpha_composite(Image.open(ora.open(layer.get("src"))), (int(layer.get("x")), int(layer.get("y"))))
        assert {layer.get("name").rpartition(" (")[0] for layer in layers} == files - {min(files)} | {NUMBER}
        assert (
            np.abs(np.array(stacked, float) - merged).mean() < 2
            and max(Image.open(ora.open("Thumbnails/thumbnail.png")).size) <= 256
        )


def test_the_iiif_manifest_is_valid_and_every_tile_that_it_promises_is_there(taken):
    folder, name, files = taken
    manifest = json.loads((folder / f"out/iiif/{name}/manifest.json").read_text())
    assert len(Manifest(**manifest).items[0].annotations[0].items) == len(files)
    body = manifest["items"][0]["items"][0]["items"][0]["body"]
    assert Image.open(folder / "out" / body["id"].removeprefix(f"{BASE}/")).size == (body["width"], body["height"])
    service = folder / "out" / body["service"][0]["id"].removeprefix(f"{BASE}/")
    info = json.loads((service / "info.json").read_text())
    assert (info["id"], info["type"], info["width"]) == (
        body["service"][0]["id"],
        "ImageService3",
        manifest["items"][0]["width"],
    )
    for factor in info["tiles"][0]["scaleFactors"]:
        span = info["tiles"][0]["width"] * factor
        for x, y in np.ndindex(math.ceil(info["width"] / span), math.ceil(info["height"] / span)):
            w, h = min(span, info["width"] - x * span), min(span, info["height"] - y * span)
            region = "full" if (w, h) == (info["width"], info["height"]) else f"{x * span},{y * span},{w},{h}"
            assert (service / f"{region}/{math.ceil(w / factor)},{math.ceil(h / factor)}/0/default.jpg").exists()


def test_the_report_names_pieces_checksums_verdicts_and_versions(taken):
    folder, name, files = taken
    text = "".join(page.extract_text() for page in pypdf.PdfReader(folder / f"out/pdf/{name}.pdf").pages).replace(
        "\n", ""
    )
    assert all(hashlib.sha256((folder / "scans" / file).read_bytes()).hexdigest() in text for file in files)
    assert all(part in text for part in (name, NUMBER, "Ana", "not checked", "archive-restore 0.", "model ", "400 dpi"))


def test_a_page_of_strips_is_taken_home_straightened(shredded, tmp_path):
    api.export(shredded / "archive", tmp_path, pictures=False, formats=["tiff"])
    covers = [pixels(path)[60:-60, 40:-40, 3].mean() / 255 for path in (tmp_path / "tiff").iterdir()]
    assert len(covers) == 2 and min(covers) > 0.97


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"formats": ["psd"]}, "none of tiff"),
        ({"formats": ["iiif"]}, "--base-url"),
        ({"only": ["a0"]}, "not an assembly"),
    ],
)
def test_what_cannot_be_exported_is_named(restored, tmp_path, options, cause):
    with pytest.raises(SettingsError, match=cause):
        api.export(restored / "archive", tmp_path, **options)
