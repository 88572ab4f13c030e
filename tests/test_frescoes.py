import shutil

import numpy as np
import pytest
import trimesh
from PIL import Image
from support import PHOTOS, command, restore, table, truth_of

from archive_restore import api
from archive_restore.errors import ScanError, VerdictError
from archive_restore.geometry.relief import PX_PER_MM
from archive_restore.materials.weights_folders import Models
from archive_restore.models.weights import TREES
from archive_restore.readers.mesh_formats import load_solid
from archive_restore.readers.meshes import mm_per_unit, surface_points
from archive_restore.segmentation.slabs import find_slab
from archive_restore.settings import SimulationSettings

LIE = trimesh.transformations.euler_matrix(0.4, 2.1, -1) @ trimesh.transformations.translation_matrix([5, -70, 9])


def wedge():
    """60 x 40 x 12 mm with its front at z = 0, red on the right half. The right side leans out; the back is rough."""
    mesh = trimesh.creation.box(bounds=[[0, 0, 0], [60, 40, 12]]).subdivide().subdivide().subdivide().subdivide()
    x, y, z = mesh.vertices.T.copy()
    mesh.vertices = np.c_[x * (1 + z / 120), y, z * (1 + 0.1 * np.sin(x) * np.sin(y))]
    mesh.visual.vertex_colors = np.where((x > 30)[:, None], [200, 20, 20, 255], [240, 240, 240, 255])
    return mesh


def slab_of(data, kind, units=""):
    solid = load_solid(data if isinstance(data, bytes) else data.encode(), kind)
    return find_slab(*surface_points(solid, mm_per_unit(solid, units)))


@pytest.fixture(scope="module")
def walls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("walls")
    api.simulate(PHOTOS[:3], folder, SimulationSettings("hard", (24, 24), material="fresco", seed=3))
    restore(folder, material="fresco")
    return folder


@pytest.mark.parametrize("kind", ["ply", "obj", "stl", "cloud"])
def test_front_contour_ribbon_and_thickness_of_a_known_slab(kind):
    mesh = wedge().apply_transform(LIE)
    points, faces = trimesh.sample.sample_surface(mesh, 14_000, seed=0)
    solid = trimesh.PointCloud(points, mesh.visual.face_colors[faces]) if kind == "cloud" else mesh
    front, slab = slab_of(solid.export(file_type=kind.replace("cloud", "ply")), kind.replace("cloud", "ply"))
    assert (slab.frame @ LIE)[2] == pytest.approx([0, 0, 1, 0], abs=0.02)
    assert slab.thickness_mm == pytest.approx(12.5, abs=0.7)
    assert front[..., 3].sum() / 255 / PX_PER_MM**2 == pytest.approx(62 * 40, rel=0.02)
    back = np.linalg.inv(slab.frame @ LIE)
    x, y = back[:2, :2] @ [slab.relief.contour.real, slab.relief.contour.imag] / PX_PER_MM + back[:2, 3:]
    offsets_mm = slab.relief.offsets_px / PX_PER_MM
    assert np.median(offsets_mm[(x > 61) & (abs(y - 20) < 12), 8]) == pytest.approx(2.5, abs=0.3)
    upright_mm = np.median(offsets_mm[(x < 1) & (abs(y - 20) < 12), :9], axis=0)
    # The back rises to 10.8 mm, and its steep facets pass for the face. The ribbon's blur of 1.6 mm lets them pull
    # inwards the rows within two such blurs of it: those below 7 mm.
    assert upright_mm[:7] == pytest.approx(0, abs=0.02)
    assert -0.2 < upright_mm[8] <= 0
    assert np.isnan(offsets_mm[:, 16:]).all()
    assert (front[..., 1][front[..., 3] == 255] < 100).mean() == pytest.approx(0 if kind == "stl" else 0.5, abs=0.06)


def test_an_obj_takes_its_paint_from_the_picture_beside_it(tmp_path):
    mesh, paint = wedge(), Image.new("RGB", (8, 8), (10, 30, 220))
    mesh.visual = trimesh.visual.TextureVisuals(mesh.vertices[:, :2] / 70, image=paint)
    (tmp_path / "scans").mkdir()
    (tmp_path / "scans/piece.obj").write_text(trimesh.exchange.obj.export_obj(mesh))
    (tmp_path / "scans/piece.mtl").write_text("newmtl material_0\nmap_Kd piece_0.png\n")
    paint.save(tmp_path / "scans/piece_0.png")
    assert restore(tmp_path, pictures=True).exported.fragments == 1
    assert Image.open(next((tmp_path / "out/assemblies").iterdir())).getpixel((60, 60)) == (10, 30, 220, 255)
    (held,) = api.scans(tmp_path / "archive", save=tmp_path / "saved")
    saved = {path.name: path.read_bytes() for path in (tmp_path / "saved" / held.scan).iterdir()}
    assert saved == {path.name: path.read_bytes() for path in (tmp_path / "scans").iterdir()}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (trimesh.creation.icosphere(4, 40).export(file_type="ply"), "no flat face"),
        (trimesh.creation.box([60, 40, 2]).export(file_type="ply"), "too thin"),
        (wedge().export(file_type="ply")[:3000], "damaged or cut short"),
        (b"", "damaged or cut short"),
    ],
    ids=["ball", "thin", "cut", "empty"],
)
def test_what_is_no_slab_is_refused_with_the_cause(data, cause):
    with pytest.raises(ScanError, match=cause):
        slab_of(data, "ply")


def test_implausible_units_are_refused_until_they_are_stated(tmp_path):
    (tmp_path / "scans").mkdir()
    wedge().apply_scale(0.001).export(tmp_path / "scans/metres.stl")
    assert restore(tmp_path).exported.rejected == 1
    assert "--units m" in table(tmp_path / "out/rejected.csv")[0]["reason"]
    assert restore(tmp_path, units="m").exported.rejected == 0
    assert float(table(tmp_path / "out/solids.csv")[0]["thickness_mm"]) == pytest.approx(12.5, abs=0.7)
    assert restore(tmp_path).ingested.read == 0


def test_slabs_imply_fresco_and_come_out_placed_in_one_gltf(tmp_path):
    api.simulate(PHOTOS[:2], tmp_path, SimulationSettings(pieces=(10, 10), material="fresco", slabs=True))
    restore(tmp_path, pictures=True)
    figures = api.evaluate(tmp_path, tmp_path / "out")
    assert figures["precision"] == 1 and figures["recall"] > 0.8
    scene, rows = trimesh.load_scene(tmp_path / "out/assemblies.glb"), table(tmp_path / "out/placements.csv")
    placed = {
        name: trimesh.transform_points(solid.vertices, scene.graph[name][0]) for name, solid in scene.geometry.items()
    }
    assert len(placed) >= 18 and placed.keys() <= {row["fragment"] for row in rows}
    assert all(-0.025 < points[:, 2].min() < points[:, 2].max() < 0.001 for points in placed.values())
    join = table(tmp_path / "out/joins.csv")[0]
    assert np.linalg.norm(placed[join["a"]][::9, None] - placed[join["b"]][::9], axis=2).min() < 0.004


def test_eroded_pictures_are_joined_across_their_gaps_with_reasons_and_curves(walls):
    done = command("evaluate", walls, walls / "out")
    figures, joins = api.evaluate(walls, walls / "out"), table(walls / "out/joins.csv")
    assert figures["precision"] >= 0.95 and figures["recall"] > 0.7
    assert figures["precision_at_half_recall"] >= figures["ribbon_precision_at_half_recall"] > 0
    assert all(len(row["reasons"].split()) == 3 for row in joins) and float(joins[0]["ribbon_error"]) < 10
    assert done.returncode == 0 and Image.open(walls / "out/curves.png").width > 1000


def known_joins(walls, path, verdict=lambda number: "right"):
    truth = truth_of(walls)
    rows = [[*(truth["fragments"][end]["file"] for end in pair), verdict(k)] for k, pair in enumerate(truth["pairs"])]
    path.write_text("\n".join(map(",".join, [["a", "b", "verdict"], *rows])))
    return path


def test_a_refit_from_known_joins_is_a_weights_folder_for_any_archive(walls, tmp_path, monkeypatch):
    from archive_restore.materials.scorers import load_trees

    timid = shutil.copytree(Models()["fresco"].folder, tmp_path / "timid")  # sure of nothing, as on a strange find
    booster = load_trees(Models()["fresco"]).booster
    for leaf in range(booster.dump_model(1)["tree_info"][0]["num_leaves"]):
        booster.set_leaf_output(0, leaf, booster.get_leaf_output(0, leaf) - 7)
    booster.save_model(timid / TREES)
    for name in ("scans", "truth.json"):
        (tmp_path / name).symlink_to(walls / name)
    before = restore(tmp_path, material="fresco", weights=timid).exported.joins
    done = api.refit(tmp_path / "archive", tmp_path / "refitted", joins=known_joins(walls, tmp_path / "known.csv"))
    assert done.adopted and done.loss_after < done.loss_before and done.right > 60 and done.wrong > 20
    other = api.restore(
        walls / "scans", tmp_path / "other", tmp_path / "out", material="fresco", weights=tmp_path / "refitted"
    )
    assert other.exported.joins > before and api.evaluate(walls, tmp_path / "out")["precision"] >= 0.9


def test_a_refit_that_does_worse_is_not_adopted(walls, tmp_path, monkeypatch):
    from archive_restore.training import refit

    monkeypatch.setattr(refit, "MORE_TREES", refit.MORE_TREES | {"learning_rate": 30})  # it overshoots wildly
    done = api.refit(walls / "archive", tmp_path / "out", joins=known_joins(walls, tmp_path / "known.csv"))
    assert not done.adopted and done.loss_after > done.loss_before
    assert Models([tmp_path / "out"])["fresco"].files == Models()["fresco"].files
    with pytest.raises(VerdictError, match="needs 12 known pairs"):
        api.refit(walls / "archive", tmp_path / "none")
