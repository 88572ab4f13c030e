"""3D files as scanners write them: several pieces, tables, textures in other files, and glTF."""

import io
import json

import numpy as np
import pytest
import trimesh
from PIL import Image

from archive_restore.archive.locations import open_folder
from archive_restore.errors import ScanError
from archive_restore.geometry.relief import PX_PER_MM
from archive_restore.readers.mesh_formats import load_solid
from archive_restore.readers.mesh_references import pack_attachments
from archive_restore.readers.meshes import PLASTER, mm_per_unit
from archive_restore.segmentation.slab_sheets import find_sheet
from archive_restore.stages.read_scans import fetch_files, files_of
from archive_restore.stages.scan_listing import list_scans

LIE = trimesh.transformations.euler_matrix(0.4, 2.1, -1) @ trimesh.transformations.translation_matrix([5, -70, 9])
RED = (200, 20, 20)
BLUE = (10, 30, 220)
GREY = (90, 90, 90)


def block(corner, size, colour=GREY, splits=3):
    mesh = trimesh.creation.box(bounds=[corner, np.add(corner, size)])
    for _ in range(splits):
        mesh = mesh.subdivide()
    mesh.visual.vertex_colors = colour
    return mesh


def slab(left=0, width=40, thickness=12, colour=RED):
    """30 mm deep. It lies on its rough back at z = 0, with its front up."""
    mesh = block([left, 0, 0], [width, 30, thickness], colour)
    x, y, z = mesh.vertices.T.copy()
    mesh.vertices = np.c_[x, y, z + (z == 0) * (1 + np.sin(x) * np.sin(y))]
    return mesh


def faces_of(mesh, kept):
    part = mesh.copy()
    part.update_faces(kept)
    part.remove_unreferenced_vertices()
    return part


def table_top(width=120):
    top = block([-25, -25, -1], [width, 80, 1], splits=0)
    return faces_of(top, top.face_normals[:, 2] > 0.5)


def rim():
    ring = trimesh.creation.annulus(36, 38, 10).apply_translation([20, 15, 5])
    ring.visual.vertex_colors = GREY
    return ring


def scanned_from_above():
    """One surface that runs over the table and the piece, with no back."""
    mesh = block([-20, -15, -1], [80, 60, 1], splits=6)
    mesh = faces_of(mesh, mesh.face_normals[:, 2] > 0.5)
    x, y, _ = mesh.vertices.T
    on_piece = (x > 0) & (x <= 40) & (y > 0) & (y <= 30)
    colours = np.where(on_piece[:, None], RED, GREY).astype(np.uint8)
    return trimesh.Trimesh(np.c_[x, y, 12.0 * on_piece], mesh.faces, vertex_colors=colours)


def as_cloud(mesh):
    points, faces = trimesh.sample.sample_surface(mesh, int(1.5 * mesh.area), seed=0)
    noise = np.random.default_rng(0).normal(0, 0.05, points.shape)
    return trimesh.PointCloud(points + noise, mesh.visual.face_colors[faces])


def sheet_of(data, kind, companion=None, units=""):
    solid = load_solid(data, kind, companion)
    return find_sheet(solid, mm_per_unit(solid, units))


def share_of(sheet, colour, number=0):
    cutout = sheet.found.cutouts[number]
    return (np.abs(cutout.box.within(sheet.picture)[cutout.alpha == 255, :3] - colour).max(1) < 25).mean()


def notes_of(sheet):
    return [note.what for note in sheet.found.notes]


def halves(mesh):
    """Two scans that overlap, and are not quite in register."""
    heights = mesh.triangles_center[:, 2]
    return [faces_of(mesh, heights > 5), faces_of(mesh, heights < 7).apply_translation([0.05, 0.05, 0])]


TABLE = ["a table or other support"]
SCENES = {  # the parts, the widths of the pieces among them, and what is set aside
    "one piece in two shells": (lambda: halves(slab()), [40], []),
    "a front and sides only": (lambda: halves(slab())[:1], [40], []),
    "pieces that almost touch": (lambda: [slab(), slab(40.3, 35, 20), slab(76, 25)], [35, 40, 25], []),
    "pieces on a table": (lambda: [slab(), slab(48, 25), table_top()], [40, 25], TABLE),
    "a small patch beside it": (lambda: [slab(), block([42, 0, -1], [22, 22, 1])], [40], TABLE),
    "one surface with the table": (lambda: [scanned_from_above()], [40], TABLE),
    "on a thick block": (lambda: [slab(), block([-15, -15, -20], [70, 60, 20])], [40], TABLE),
    "in a tray": (lambda: [slab(), table_top(), rim()], [40], ["a stand, or the rim of a tray", *TABLE]),
    "a crumb": (lambda: [slab(), block([41, 0, 8], [3, 3, 3], splits=0)], [40], ["loose specks"]),
}
CLOUDS = ["one piece in two shells", "pieces on a table", "one surface with the table"]


@pytest.mark.parametrize(
    ("scene", "is_cloud"), [*((name, False) for name in SCENES), *((name, True) for name in CLOUDS)]
)
def test_each_piece_is_found_where_it_lies_and_the_rest_is_named(scene, is_cloud):
    make, widths, set_aside = SCENES[scene]
    mesh = trimesh.util.concatenate(make()).apply_transform(LIE)
    sheet = sheet_of((as_cloud(mesh) if is_cloud else mesh).export(file_type="ply"), "ply")
    areas = [cutout.alpha.sum() / 255 / PX_PER_MM**2 for cutout in sheet.found.cutouts]
    assert areas == pytest.approx([30 * width for width in widths], rel=0.05)
    assert notes_of(sheet) == set_aside
    for number, (cutout, found) in enumerate(zip(sheet.found.cutouts, sheet.slabs, strict=True)):
        left, top, width, height = cutout.box
        middle = np.linalg.solve(found.frame @ LIE, [(left + width / 2) / 3, (top + height / 2) / 3, 0, 1])
        assert middle[1] == pytest.approx(15, abs=1) and middle[2] > 11
        assert found.relief.contour.mean() == pytest.approx(complex(left + width / 2, top + height / 2), abs=3)
        assert share_of(sheet, RED, number) > 0.8


def ply(properties, rows, faces, face_properties="", comments=""):
    header = f"ply\nformat ascii 1.0\n{comments}element vertex {len(rows)}\n"
    header += "".join(f"property {entry}\n" for entry in ["float x", "float y", "float z", *properties])
    header += f"element face {len(faces)}\nproperty list uchar int vertex_indices\n{face_properties}end_header\n"
    return (header + "".join(" ".join(map(str, row)) + "\n" for row in [*rows, *faces])).encode()


@pytest.mark.parametrize(
    ("kind", "prefix", "values"),
    [
        ("uchar", "diffuse_", RED),
        ("float", "diffuse_", np.divide(RED, 255)),
        ("float", "", RED),
        ("ushort", "", np.multiply(RED, 257)),
    ],
)
def test_a_plys_colours_are_read_under_any_name_and_range(kind, prefix, values):
    mesh = block([0, 0, 0], [20, 20, 20], splits=0)
    properties = [f"{kind} {prefix}{channel}" for channel in ("red", "green", "blue")]
    data = ply(properties, [[*vertex, *values] for vertex in mesh.vertices], [[3, *face] for face in mesh.faces])
    assert (load_solid(data, "ply").colours == RED).all()


def png(colour):
    stream = io.BytesIO()
    Image.new("RGB", (4, 4), colour).save(stream, "PNG")
    return stream.getvalue()


def obj(library="piece.mtl"):
    """The left half has one material, and the right half another."""
    mesh = slab()
    lines = [f"mtllib {library}", *(f"v {x} {y} {z}" for x, y, z in mesh.vertices), "vt 0.5 0.5"]
    for material, half in (("left", mesh.triangles_center[:, 0] < 20), ("right", mesh.triangles_center[:, 0] > 20)):
        lines += [f"usemtl {material}", *(f"f {a}/1 {b}/1 {c}/1" for a, b, c in mesh.faces[half] + 1)]
    return "\r\n".join(lines).encode()


def scan_in(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    listing = list_scans(open_folder(folder))
    (scan,) = listing.scans.values()
    return scan, files_of(scan, fetch_files(listing.folder, [scan]))


LIBRARY = b"newmtl left\nmap_Kd %s\nmap_Bump -bm 0.5 maps/bumps.png\nnewmtl right\nmap_Kd %s\n"


@pytest.mark.parametrize(
    ("library", "left", "right"),
    [
        ("piece.mtl", b"maps/red paint.png", b"../blue.png"),
        ("./PIECE.MTL", b"-clamp on Maps\\Red Paint.PNG", b"..\\blue.png"),
        ("before it was renamed.mtl", b"C:\\Users\\me\\red paint.png", b"../blue.png"),
    ],
)
def test_an_obj_takes_every_texture_that_its_library_names(tmp_path, library, left, right):
    files = {"box/maps/red paint.png": png(RED), "blue.png": png(BLUE), "box/maps/bumps.png": png(GREY)}
    files["box/piece.mtl"] = LIBRARY % (left, right)
    scan, (data, companion) = scan_in(tmp_path, files | {"box/piece.obj": obj(library)})
    assert scan.companions == sorted(files)
    sheet = sheet_of(data, "obj", companion)
    assert [share_of(sheet, RED), share_of(sheet, BLUE)] == pytest.approx([0.5, 0.5], abs=0.06)
    assert notes_of(sheet) == []


@pytest.mark.parametrize("path", ["../outside.png", "{}/outside.png"])
def test_a_texture_outside_the_folder_is_not_read_and_is_flagged(tmp_path, path):
    (tmp_path / "outside.png").write_bytes(png(BLUE))
    path = path.format(tmp_path)
    files = {"piece.obj": obj(), "piece.mtl": LIBRARY % (b"red.png", path.encode()), "red.png": png(RED)}
    scan, (data, companion) = scan_in(tmp_path / "scans", files)
    sheet = sheet_of(data, "obj", companion)
    assert scan.companions == ["piece.mtl", "red.png"]
    assert share_of(sheet, PLASTER) == pytest.approx(0.5, abs=0.06)
    (note,) = sheet.found.notes
    assert note.what.startswith(f"{path} is not among") and not note.set_aside


def test_a_ply_takes_the_texture_that_each_face_names(tmp_path):
    mesh = slab()
    numbers = (mesh.triangles_center[:, 0] > 20).astype(int)
    faces = [[3, *face, 6, *[0.5] * 6, number] for face, number in zip(mesh.faces, numbers, strict=True)]
    comments = "comment TextureFile one.png\ncomment TextureFile two.png\n"
    data = ply([], mesh.vertices, faces, "property list uchar float texcoord\nproperty int texnumber\n", comments)
    _, files = scan_in(tmp_path, {"piece.ply": data, "one.png": png(RED), "two.png": png(BLUE)})
    sheet = sheet_of(files.data, "ply", files.companion)
    assert [share_of(sheet, RED), share_of(sheet, BLUE)] == pytest.approx([0.5, 0.5], abs=0.06)


def scene_in_metres():
    """One textured piece, twice, under a node that scales it."""
    mesh = slab()
    mesh.visual = trimesh.visual.TextureVisuals(mesh.vertices[:, :2] / 40, image=Image.open(io.BytesIO(png(BLUE))))
    scene = trimesh.Scene()
    scene.graph.update("tray", matrix=np.diag([1e-3, 1e-3, 1e-3, 1]) @ LIE)
    scene.add_geometry(mesh, geom_name="piece", parent_node_name="tray")
    scene.graph.update("copy", "tray", geometry="piece", translation=[60, 0, 0])
    return scene


@pytest.mark.parametrize("kind", ["glb", "gltf"])
def test_gltf_is_read_in_metres_with_its_nodes_and_its_buffers(tmp_path, kind):
    exported = scene_in_metres().export(file_type=kind)
    _, files = scan_in(tmp_path, {"tray.glb": exported} if kind == "glb" else exported)
    sheet = sheet_of(files.data, kind, files.companion, units="mm")  # which is meant for the folder's other files
    assert [found.thickness_mm for found in sheet.slabs] == pytest.approx([11.5, 11.5], abs=0.6)
    assert share_of(sheet, BLUE, 0) == share_of(sheet, BLUE, 1) == 1


def test_gltf_that_cannot_be_read_whole_is_refused_with_the_remedy():
    files = scene_in_metres().export(file_type="gltf")
    tree = json.loads(files.pop("model.gltf"))
    with pytest.raises(ScanError, match=r"\.bin, which is not among the scans' files: put that beside it"):
        load_solid(json.dumps(tree).encode(), "gltf")
    tree["extensionsRequired"] = ["EXT_meshopt_compression"]
    with pytest.raises(ScanError, match="EXT_meshopt_compression is not supported: export it without"):
        load_solid(json.dumps(tree).encode(), "gltf", pack_attachments(files))
