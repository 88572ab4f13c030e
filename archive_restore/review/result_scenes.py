"""Scenes of things as they lie: an assembly with its seams, and the plate that a piece was cut from."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from archive_restore.archive.archive import digest
from archive_restore.export.canvas import Canvas, canvas_of
from archive_restore.materials.drawing import RigidDrawer
from archive_restore.results.assembly_list import Assembly
from archive_restore.results.fragment_reader import find_ids
from archive_restore.results.output_ids import fragment_name
from archive_restore.results.result import Result
from archive_restore.review.seam_lines import as_points, seam_runs
from archive_restore.review.tiles import Scene, Scenes, canvas_scene, picture_scene
from archive_restore.review.view import Json, View


def describe_assembly_scene(scenes: Scenes, view: View, assembly: Assembly) -> Json:
    join_rows = view.result.joins.holding(assembly.members)
    dpi = view.fragments.dpi(assembly.members)
    answers = view.result.verdicts.answers[join_rows]
    key = digest(assembly.name, view.fragments.version(assembly.members), answers, repr(dpi))
    return view.describe_assembly(assembly) | scenes.describe(
        key, lambda: _assembly_scene(view, assembly, join_rows, dpi)
    )


def _assembly_scene(view: View, assembly: Assembly, join_rows: np.ndarray, dpi: float) -> Scene:
    canvas = canvas_of(view.result, assembly)
    members = assembly.members.tolist()
    outlines = dict(zip(members, canvas.outlines, strict=True))
    poses = view.fragments.poses(assembly.members)
    pieces = []
    for member, rotation, translation in zip(members, poses.rotations, poses.translations, strict=True):
        pose = [complex(rotation), complex(translation + canvas.offset)]
        pieces.append(view.describe_piece(member) | {"outline": as_points(outlines[member]), "pose": pose})
    joins = view.result.joins
    seams = []
    for row in join_rows:
        runs = seam_runs(outlines[joins.a[row]], outlines[joins.b[row]])
        seams.append(view.describe_stored_join(row) | {"runs": [as_points(run) for run in runs]})
    return canvas_scene(canvas, dpi, {"pieces": pieces, "seams": seams, "other_side": assembly.other_side})


def describe_plate_scene(scenes: Scenes, view: View, member: int) -> Json:
    """The whole scan, or its page of one, with the outline of every piece on it."""
    result = view.result
    scan, stored_row = view.fragments.sightings(member)[0]
    dpi = float(result.inventory.dpi[stored_row])
    page = int(result.inventory.batches.fragments["page"][stored_row])
    key = digest("plate", scan.content, page, scan.file, result.metadata["run"], repr(dpi))
    described = scenes.describe(key, lambda: _plate_scene(result, scan.content, page, dpi))
    outlines = described.pop("outlines")  # verdicts change what is said of the pieces, so only these are kept
    pieces = [view.describe_piece(view.member(name)) | {"outline": outline} for name, outline in outlines.items()]
    return described | {"file": scan.file, "pieces": pieces}


def _plate_scene(result: Result, content: int, page: int, dpi: float) -> Scene:
    from archive_restore.readers.decode import decode

    inventory = result.inventory
    on_plate = inventory.batches.fragments[inventory.batches.fragments["content"] == np.uint64(content)]
    on_plate = on_plate[on_plate["page"] == page]
    members, is_placed = find_ids(result.fragments.ids, on_plate["id"])
    on_plate = on_plate[is_placed]
    numbers = result.fragments.numbers[members[is_placed]]
    as_photographed = replace(inventory.reader(), straightenings={})
    canvas = Canvas(as_photographed, numbers, np.ones(len(numbers), complex), on_plate["origin"], RigidDrawer())
    outlines = {
        fragment_name(fragment_id): as_points(outline - canvas.offset)
        for fragment_id, outline in zip(on_plate["id"].tolist(), canvas.outlines, strict=True)
    }
    pixels = decode(inventory.batches.read(content, "files"), page).pixels
    return picture_scene(pixels, dpi, {"outlines": outlines})
