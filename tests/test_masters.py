import hashlib
import io
import json
import math
import shutil
import struct
import zipfile
from xml.etree import ElementTree

import numpy as np
import pypdf
import pypdfium2
import pytest
import tifffile
import trimesh
from iiif_prezi3 import Manifest
from PIL import Image, ImageCms
from support import assemblies, pixels, restore, table

from archive_restore import api
from archive_restore.archive.archive import Archive
from archive_restore.archive.verdict_log import VerdictLog
from archive_restore.errors import SettingsError
from archive_restore.export import gltf, iiif, master_files, pdf_fonts
from archive_restore.export.masters import make_master
from archive_restore.results.inventory import Inventory
from archive_restore.results.result import Result

BASE = "https://museum.example/restored"
NUMBER = "<b>Ω & 1"
SCRIPTS = ["敦煌写本", "ⲡϣⲁϫⲉ", "ⲙ̄ⲛ̄", "مخطوطة", "מגילה"]


def result_of(folder):
    archive = Archive(folder / "archive")
    return Result(Inventory(archive), VerdictLog(archive.folder))


def text_of(pdf):
    """As a viewer gives it, on one line."""
    return "".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(pdf)).replace("\r\n", "")


def iiif_requests(info):
    """What the Image API lets a viewer ask a level-0 service for, each with the size of the answer."""
    width, height = info["width"], info["height"]
    for size in info["sizes"]:
        yield f"full/{size['width']},{size['height']}", (size["width"], size["height"])
    for factor in info["tiles"][0]["scaleFactors"]:
        span = info["tiles"][0]["width"] * factor
        for x, y in np.ndindex(math.ceil(width / span), math.ceil(height / span)):
            w, h = min(span, width - x * span), min(span, height - y * span)
            size = math.ceil(w / factor), math.ceil(h / factor)
            yield f"{x * span},{y * span},{w},{h}/{size[0]},{size[1]}", size
            if (w, h) == (width, height):
                yield f"full/{size[0]},{size[1]}", size


@pytest.fixture(scope="module")
def taken(restored, tmp_path_factory):
    """The folder, and the name and files of one assembly."""
    folder = shutil.copytree(restored, tmp_path_factory.mktemp("masters") / "set")
    name, files = min(assemblies(folder / "out").items())
    (folder / "list.csv").write_text(f"file,inventory\n{min(files)},{NUMBER}\n", encoding="utf-8")
    restore(folder, catalogue=folder / "list.csv", dpi=400)
    ids = {row["fragment"] for row in table(folder / "out/placements.csv") if row["assembly"] == name}
    join = next(row for row in table(folder / "out/joins.csv") if row["a"] in ids)
    (folder / "v.csv").write_text(f"a,b,verdict\n{join['a']},{join['b']},right")
    api.verdicts(folder / "v.csv", folder / "archive", who="Ana")
    api.export(folder / "archive", folder / "out", formats=["tiff", "ora", "iiif", "pdf"], only=[name], base_url=BASE)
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
    assert all((service / request / "0/default.jpg").exists() for request, _ in iiif_requests(info))


@pytest.mark.parametrize("size", [(300, 201), (512, 512), (513, 90), (701, 1024), (1025, 1301), (70_001, 9)])
def test_an_image_service_of_any_size_answers_all_that_it_offers(tmp_path, size):
    width, height = size
    rgba = np.zeros((height, width, 4), np.uint8)
    rgba[:, width // 2 :] = (200, 0, 0, 255)
    iiif.write_image_service(rgba, tmp_path, BASE)
    info = json.loads((tmp_path / "info.json").read_text())
    for request, expected in iiif_requests(info):
        assert Image.open(tmp_path / request / "0/default.jpg").size == expected
    assert max(info["sizes"][0].values()) <= info["tiles"][0]["width"]
    largest = Image.open(tmp_path / "full/max/0/default.jpg")
    assert largest.size == size if "maxWidth" not in info else largest.width == info["maxWidth"]
    assert np.allclose(np.array(largest)[0, [0, -1]], [(255, 255, 255), (200, 0, 0)], atol=4)


def test_a_master_is_the_same_in_small_blocks(taken, tmp_path, monkeypatch):
    folder, name, _ = taken
    monkeypatch.setattr(master_files, "BLOCK_PX", 100)
    result = result_of(folder)
    in_blocks = pixels(make_master(result, result.assemblies.named(name), "tiff", tmp_path))
    assert np.abs(in_blocks.astype(int) - pixels(folder / f"out/tiff/{name}.tif")).mean() < 0.1


def test_a_record_that_was_annotated_stays(taken, tmp_path):
    folder, name, _ = taken
    out = shutil.copytree(folder / "out", tmp_path / "out")
    annotated = [out / f"pdf/{name}.pdf", out / f"iiif/{name}/manifest.json"]
    for path in annotated:
        path.write_text("annotated")
    done = api.export(folder / "archive", out, pictures=False, formats=["pdf", "iiif"], only=[name], base_url=BASE)
    assert [path.read_text() for path in annotated] == ["annotated"] * 2
    assert {moved.written for moved in done.displaced} == {f"pdf/{name}.new.pdf", f"iiif/{name}.new"}
    assert json.loads((out / f"iiif/{name}.new/image/info.json").read_text())["id"] == f"{BASE}/iiif/{name}.new/image"


@pytest.fixture(scope="module")
def partly_known(restored, tmp_path_factory):
    """One assembly's scans all have a resolution, the next has one that lacks it, and the last has none with it."""
    folder = shutil.copytree(restored, tmp_path_factory.mktemp("partly") / "set")
    groups = assemblies(folder / "out")
    known, mixed, unknown = sorted(groups, key=lambda name: -len(groups[name]))[:3]
    files = sorted(groups[known]) + sorted(groups[mixed])[1:]
    numbers = [*SCRIPTS, "\U0010fffd\u202e", *[""] * len(files)]
    rows = "".join(f"{file},300,{number}\n" for file, number in zip(files, numbers, strict=False))
    (folder / "list.csv").write_text(f"file,dpi,inventory\n{rows}", encoding="utf-8")
    restore(folder, catalogue=folder / "list.csv")
    result = result_of(folder)
    return result, *(result.assemblies.named(name) for name in (known, mixed, unknown))


def test_a_resolution_is_known_only_where_every_scan_has_one(partly_known, tmp_path):
    result, known, mixed, unknown = partly_known
    assert [result.fragments.dpi(assembly.members) for assembly in (known, mixed, unknown)] == [300, 0, 0]
    assert "no resolution is known for 1 of them" in text_of(make_master(result, mixed, "pdf", tmp_path))


def test_no_master_states_a_size_that_is_not_known(partly_known, tmp_path):
    result, *_, unknown = partly_known
    text = text_of(make_master(result, unknown, "pdf", tmp_path))
    assert "unknown scale" in text and " mm" not in text and "dpi" not in text
    with tifffile.TiffFile(make_master(result, unknown, "tiff", tmp_path)) as tiff:
        assert tiff.pages[0].resolutionunit == tifffile.RESUNIT.NONE
    with zipfile.ZipFile(make_master(result, unknown, "ora", tmp_path)) as ora:
        assert "xres" not in ElementTree.fromstring(ora.read("stack.xml")).attrib
        merged = Image.open(ora.open("mergedimage.png"))
        assert np.array(merged).any() and not {"dpi", "exif"} & merged.info.keys()


def test_the_record_prints_every_script_and_spells_out_what_no_font_has(partly_known, tmp_path):
    result, known, *_ = partly_known
    path = make_master(result, known, "pdf", tmp_path)
    assert all(word in text_of(path) for word in (*SCRIPTS, "[U+10FFFD][U+202E]"))
    for word in ("مخطوطة", "מגילה"):
        pages = [page.get_textpage() for page in pypdfium2.PdfDocument(path)]
        page = next(page for page in pages if word in page.get_text_range())
        first, length = page.search(word).get_next()
        lefts = [page.get_charbox(index)[0] for index in range(first, first + length)]
        assert lefts == sorted(lefts, reverse=True)


def test_no_checksum_runs_off_the_page(taken):
    folder, name, _ = taken
    for page in pypdfium2.PdfDocument(folder / f"out/pdf/{name}.pdf"):
        text = page.get_textpage()
        assert max(text.get_charbox(index)[2] for index in range(text.count_chars())) < page.get_width() - 40


def test_a_letter_and_its_marks_share_a_font():
    ((run,),) = pdf_fonts.phrase("ⲙ̄ϣ")["pieces"]
    assert (run["font"], run["text"]) == (pdf_fonts.COPTIC_FONT, "ⲙ̄ϣ")


def test_nothing_in_a_gltf_is_metal():
    painted, textured = trimesh.creation.box(), trimesh.creation.box()
    painted.visual.vertex_colors = (200, 50, 20, 255)
    textured.visual = trimesh.visual.TextureVisuals(np.zeros((8, 2)), image=Image.new("RGB", (2, 2)))
    glb = gltf.glb_of(trimesh.Scene([painted, textured, trimesh.PointCloud(painted.vertices)]))
    tree = json.loads(glb[20 : 20 + struct.unpack_from("<I", glb, 12)[0]])
    primitives = [mesh["primitives"][0] for mesh in tree["meshes"]]
    surfaces = [tree["materials"][primitive["material"]]["pbrMetallicRoughness"] for primitive in primitives]
    assert [surface["metallicFactor"] for surface in surfaces] == [0, 0, 0]
    assert "COLOR_0" in primitives[0]["attributes"] and "baseColorTexture" in surfaces[1]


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
