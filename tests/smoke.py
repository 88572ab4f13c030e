"""A short tour of the installed command with every material, for an environment that has no test tools.

`make lowest` runs it on the oldest dependencies that `pyproject.toml` admits.
"""

import csv
import importlib
import json
import pkgutil
import subprocess
import sys
import tempfile
import urllib.parse
from pathlib import Path
from typing import get_args

import skimage.data
from servers import PROGRAMS, fetch

import archive_restore
from archive_restore import api
from archive_restore.settings import Format

PHOTO = Path(skimage.data.data_dir, "astronaut.png")
BASE_URL = "http://127.0.0.1/restored"  # written into the IIIF manifest, and never fetched
TOKEN = "a-token-for-the-smoke-test"
SIMULATED = {"torn": ["--pieces", 8, 8], "fresco": ["--pieces", 8, 8], "strips": []}


def command(*arguments):
    words = [str(word) for word in (PROGRAMS / "archive-restore", *arguments)]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def import_every_module():
    for module in pkgutil.walk_packages(archive_restore.__path__, "archive_restore."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)


def restore(material, folder):
    command("simulate", PHOTO, "--material", material, *SIMULATED[material], "--out", folder)
    formats = [f"--format={name}" for name in get_args(Format)]
    places = ["--archive", folder / "archive", "--out", folder / "out"]
    command("restore", folder / "scans", "--material", material, *places, *formats, "--base-url", BASE_URL)
    for name in get_args(Format):
        assert any((folder / "out" / name).iterdir()), f"no {name} was written"
    print(material, "f1", json.loads(command("evaluate", folder, folder / "out"))["f1"], flush=True)


def forbid_a_join(folder):
    with (folder / "out/joins.csv").open(newline="", encoding="utf-8") as table:
        join = next(csv.DictReader(table))
    (folder / "answers.csv").write_text(f"a,b,verdict\n{join['a']},{join['b']},wrong\n")
    command("verdicts", folder / "answers.csv", "--archive", folder / "archive")
    status = json.loads(command("status", "--archive", folder / "archive", "--json"))
    assert status["verdicts"]["wrong"] == 1, status


def open_the_servers(archive):
    with api.review(archive, port=0, token=TOKEN) as url:
        assert "<script" in fetch(urllib.parse.urljoin(url, "/"), TOKEN)
    with api.metrics(archive, port=0) as url:
        assert "archive_restore_fragments" in fetch(url)


def main():
    assert "restore" in command("--help")
    assert "--archive" in command("restore", "--help")
    import_every_module()
    with tempfile.TemporaryDirectory() as work:
        for material in sys.argv[1:] or SIMULATED:
            folder = Path(work, material)
            restore(material, folder)
            forbid_a_join(folder)
            open_the_servers(folder / "archive")
            command("verify", "--archive", folder / "archive")


if __name__ == "__main__":
    main()
