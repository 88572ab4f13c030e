import json

import pytest
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from archive_restore.errors import RestoreError
from archive_restore.evaluation.evaluate import evaluate_export


def write_set(folder, *, with_poses=True, **fields):
    """Three fragments in a row. The result has them in their true order, with the last one 30 px too low."""
    fragments = {name: {"file": f"{name}.png", "at": [5, 50], "source": "page"} for name in "abc"}
    if with_poses:
        for place, fragment in enumerate(fragments.values()):
            fragment["matrix"] = [[1, 0, 10 * place], [0, 1, 0]]
    truth = {"fragments": fragments, "pairs": [["a", "b"], ["b", "c"]], **fields}
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "placements.csv").write_text(
        "fragment,file,x,y,assembly,m00,m01,m02,m10,m11,m12\n"
        "f1,a.png,5,50,A,1,0,0,0,1,0\nf2,b.png,5,50,A,1,0,10,0,1,0\nf3,c.png,5,50,A,1,0,20,0,1,30\n"
    )
    (folder / "joins.csv").write_text("a,b,probability,used\nf1,f2,0.9,1\nf2,f3,0.6,1\nf1,f3,0.2,0\n")


def test_a_truth_with_poses_and_a_tolerance_is_scored_by_pose(tmp_path):
    write_set(tmp_path, tolerance=5)
    figures = evaluate_export(tmp_path, tmp_path, None, None)
    assert (figures["recall"], figures["paper_recall"], figures["fine_precision"]) == (0.5, 1, 0.5)
    assert figures["calibration_error"] == pytest.approx((0.1 + 0.6 + 0.2) / 3)


@pytest.mark.parametrize(
    ("pose", "better_rows", "expected"),
    [
        ("angle=0 x=10 y=2", 2, 1),
        ("angle=0 x=10 y=2", 3, 0.5),
        ("angle=0 x=10 y=9", 0, 0.5),
        ("angle=9 x=18 y=0", 0, 0.5),
    ],
)
def test_a_suggestion_counts_if_it_is_near_the_top_and_in_the_true_pose(tmp_path, pose, better_rows, expected):
    write_set(tmp_path, tolerance=5)
    wrong = "f2,f3,0.5,0,angle=180 x=0 y=0\n" * better_rows
    (tmp_path / "joins.csv").write_text(f"a,b,probability,used,pose\nf1,f2,0.9,1,\n{wrong}f2,f3,0.2,0,{pose}\n")
    assert evaluate_export(tmp_path, tmp_path, None, None)["suggested_recall"] == expected


@pytest.mark.parametrize("fields", [{}, {"tolerance": 0}, {"tolerance": 5, "with_poses": False}])
def test_any_other_truth_is_scored_by_order(tmp_path, fields):
    write_set(tmp_path, **fields)
    figures = evaluate_export(tmp_path, tmp_path, None, None)
    assert (figures["recall"], figures["paper_accuracy"], figures["fine_precision"]) == (1, 1, 1)


def test_the_curves_replace_only_curves_that_are_as_they_were_drawn(tmp_path):
    plot = tmp_path / "curves.png"
    write_set(tmp_path, tolerance=5)
    evaluate_export(tmp_path, tmp_path, None, plot)
    first = plot.read_bytes()
    write_set(tmp_path, tolerance=50)
    evaluate_export(tmp_path, tmp_path, None, plot)
    assert plot.read_bytes() != first

    with Image.open(plot) as picture:  # an editor that keeps the metadata
        metadata = PngInfo()
        for key, text in picture.text.items():
            metadata.add_text(key, text)
        picture.paste("red", (0, 0, 5, 5))
        picture.save(tmp_path / "edited.png", pnginfo=metadata)
    Image.new("RGB", (4, 4)).save(tmp_path / "theirs.png")
    (tmp_path / "notes.svg").write_text("<svg/>")
    for name in ("edited.png", "theirs.png", "notes.svg"):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(RestoreError, match=f"{name} is not a PNG that `evaluate` drew"):
            evaluate_export(tmp_path, tmp_path, None, tmp_path / name)
        assert (tmp_path / name).read_bytes() == before
