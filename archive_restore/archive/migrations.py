"""Reads what earlier formats wrote as if this one had."""

from __future__ import annotations

_RENAMED_IN_FORMAT_3 = {"turn": "rotation", "shift": "translation", "twin": "reverse_side"}


def field_name(stored: str) -> str:
    return _RENAMED_IN_FORMAT_3.get(stored, stored)
