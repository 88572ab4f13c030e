"""The rules of docs/architecture.md, checked on the source itself."""

import ast
import graphlib
import json
import os
import re
import shutil
from pathlib import Path

from support import assemblies, command, table

import archive_restore
from archive_restore.materials.registry import MATERIAL_BY_NAME

ROOT = Path(archive_restore.__file__).parent
# From the top down. A package may import those of its own row and of the rows below.
LAYERS = [
    "__init__ __main__ cli precompile",
    "api",
    "review",
    "export training evaluation monitoring",
    "pipeline",
    "stages",
    "verdicts results",
    "runtime",
    "archive",
    "materials",
    "readers segmentation retrieval clustering matching assembly photographs simulation",
    "models geometry",
    "settings meters errors",
]
LAYER_OF = {package: depth for depth, row in enumerate(LAYERS) for package in row.split()}
ONLY_IMPORTER = {"ray": "runtime", "loky": "runtime", "zarr": "archive", "s3fs": "archive"}


def name_of(path):
    parts = path.relative_to(ROOT.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


TREES = {name_of(path): ast.parse(path.read_text()) for path in ROOT.rglob("*.py")}


def imports_of(module):
    """Every module that it imports, also inside a function or only for its types."""
    found = set()
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            found |= {name if name in TREES else node.module for name in names}
    return found


def own_imports_of(module):
    return imports_of(module) & TREES.keys()


def package_of(module):
    return module.split(".")[1] if "." in module else "__init__"


def material_of(module):
    return next(
        (name for name in MATERIAL_BY_NAME if f"{module}.".startswith(f"archive_restore.materials.{name}.")), None
    )


def test_imports_point_down_the_layers():
    upward = [
        (module, imported)
        for module in TREES
        for imported in own_imports_of(module) - {"archive_restore"}  # the top holds only the version
        if LAYER_OF[package_of(imported)] < LAYER_OF[package_of(module)]
    ]
    assert upward == []


def test_no_modules_or_packages_import_each_other_in_a_circle():
    modules = {module: own_imports_of(module) - {"archive_restore"} for module in TREES}
    packages = {}
    for module, imported in modules.items():
        packages.setdefault(package_of(module), set()).update(set(map(package_of, imported)) - {package_of(module)})
    # Sorting raises a CycleError that names the circle.
    assert set(graphlib.TopologicalSorter(modules).static_order()) == set(TREES)
    assert set(graphlib.TopologicalSorter(packages).static_order()) == set(LAYER_OF)


def test_one_package_alone_imports_each_of_the_cluster_and_storage_libraries():
    importers = {library: set() for library in ONLY_IMPORTER}
    for module in TREES:
        for library in {name.split(".")[0] for name in imports_of(module)} & importers.keys():
            importers[library].add(package_of(module))
    assert importers == {library: {package} for library, package in ONLY_IMPORTER.items()}


def words_in_code(module):
    """The words of its names and strings. Docstrings may give a material as an example; `text.strip()` names none."""
    docstrings = {id(node.value) for node in ast.walk(TREES[module]) if isinstance(node, ast.Expr)}
    for node in ast.walk(TREES[module]):
        texts = [getattr(node, field, None) for field in ("id", "attr", "name", "arg", "module", "value")]
        for text in texts:
            if isinstance(text, str) and text != "strip" and id(node) not in docstrings:
                yield from (word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", text))


def test_nothing_outside_the_materials_own_folders_names_one():
    stems = tuple(name.removesuffix("s") for name in MATERIAL_BY_NAME)
    shared = [module for module in TREES if material_of(module) is None]
    naming = [(module, word) for module in shared for word in words_in_code(module) if word.startswith(stems)]
    assert naming == [("archive_restore.monitoring.prometheus", "strips")]  # in a metric's name, which dashboards hold


TILES = """
from pathlib import Path
from archive_restore.materials.torn import Torn

class Tiles(Torn):
    name = "tiles"
    code = 200
    shipped_weights = Path(__file__).resolve().with_name("weights")
    is_default = False

MATERIAL = Tiles()
"""


def test_adding_a_material_is_adding_a_folder(heap, restored, tmp_path):
    shutil.copytree(ROOT, tmp_path / "archive_restore")
    tiles = tmp_path / "archive_restore/materials/tiles"
    shutil.copytree(ROOT / "materials/torn/weights", tiles / "weights")
    networks = tiles / "weights/networks.json"
    networks.write_text(json.dumps(json.loads(networks.read_text()) | {"material": "tiles"}))
    (tiles / "__init__.py").write_text(TILES)

    arguments = ["restore", heap / "scans", "--archive", "archive", "--out", "out", "--material", "tiles"]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = command(*arguments, cwd=tmp_path, env=environment)

    assert done.returncode == 0, done.stderr
    assert {row["matched_as"] for row in table(tmp_path / "out/placements.csv")} == {"tiles"}
    assert assemblies(tmp_path / "out") == assemblies(restored / "out")
