import csv
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data

from archive_restore import api
from archive_restore.readers.decode import decode

PHOTOS = [
    Path(skimage.data.data_dir, name)
    for name in ("astronaut.png", "coffee.png", "chelsea.png", "ihc.png", "rocket.jpg")
]
WORDS = "the Museum holds many fragments of painted walls and letters, which Keepers bring together by hand".split()  # noqa: SIM905
COMMAND = str(Path(sys.executable).with_name("archive-restore"))


def need(program):
    """The path of a program that `.ci/run` installs. Outside CI, a test that lacks it is skipped."""
    if path := shutil.which(program):
        return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def printed_page(font, seed):
    """Full lines of random words, with blank margins, in one of Matplotlib's fonts."""
    import matplotlib
    from PIL import Image, ImageDraw, ImageFont

    rng, page = np.random.default_rng(seed), Image.new("RGB", (1240, 1750), "white")
    face = ImageFont.truetype(Path(matplotlib.get_data_path(), f"fonts/ttf/{font}.ttf"), 24 + 3 * seed)
    for top in range(120, 1600, 33 + 4 * seed):
        ImageDraw.Draw(page).text((135, top), " ".join(rng.choice(WORDS, 30)), "black", face)
    page.paste("white", (1090, 0, 1240, 1750))
    return np.array(page)


def command(*arguments, **options):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def table(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def pixels(path):
    return decode(Path(path).read_bytes()).pixels


def save(path, rgb_or_rgba):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    assert cv2.imwrite(str(path), rgb_or_rgba[..., [2, 1, 0, 3][: rgb_or_rgba.shape[2]]])


def truth_of(folder):
    return json.loads((folder / "truth.json").read_text())


def files_by_source(folder):
    """Each source's files, from left to right."""
    sources = defaultdict(list)
    for fragment in sorted(truth_of(folder)["fragments"].values(), key=lambda f: np.dot(f["matrix"][0], [*f["at"], 1])):
        sources[fragment["source"]].append(fragment["file"])
    return dict(sorted(sources.items()))


def assemblies(out):
    """The files of each assembly, by its id."""
    found = defaultdict(set)
    for row in table(out / "placements.csv"):
        found[row["assembly"]].add(row["file"])
    return dict(found)


def restore(folder, **options):
    """Restores `folder/scans` into `folder/archive` and `folder/out`."""
    return api.restore(folder / "scans", folder / "archive", folder / "out", **{"pictures": False} | options)


def f1(folder):
    return api.evaluate(folder, folder / "out")["f1"]


def isolated(arguments):
    """The same command in a network namespace of its own, where there is nothing to reach but loopback."""
    wrapper = ["unshare", "--map-root-user", "--net", "sh", "-c", f'{need("ip")} link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("network namespaces are not available")
    return [*wrapper, *map(str, arguments)]
