"""Finds the materials: each package in this folder offers one, as `MATERIAL`."""

from __future__ import annotations

import pkgutil
from importlib import import_module

from archive_restore import materials
from archive_restore.errors import SettingsError
from archive_restore.materials.protocol import Material


def _discover() -> list[Material]:
    packages = [module.name for module in pkgutil.iter_modules(materials.__path__) if module.ispkg]
    found = [import_module(f"{materials.__name__}.{package}").MATERIAL for package in packages]
    return sorted(found, key=lambda material: material.code)


ALL_MATERIALS = _discover()
DEFAULT_MATERIAL = next(material for material in ALL_MATERIALS if material.is_default)
MATERIAL_BY_CODE = {material.code: material for material in ALL_MATERIALS}
MATERIAL_BY_NAME = {material.name: material for material in ALL_MATERIALS}


def material_named(name: str) -> Material:
    if name not in MATERIAL_BY_NAME:
        raise SettingsError(f"{name!r} is no material; they are {', '.join(MATERIAL_BY_NAME)}")
    return MATERIAL_BY_NAME[name]
