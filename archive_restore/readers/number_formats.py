"""What Excel shows for a cell: `00417`, `1995.10` and `3-12` are all stored as plain numbers, with a format."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

GENERAL = "General"
DIGITS_KEPT = 15  # by every spreadsheet program; more would show the noise of binary fractions
# Some built-in formats follow the settings of whoever opens the file. They are given as in ISO 8601.
_ISO_DATE = "yyyy-mm-dd"
_REGIONAL_FORMATS = {
    **dict.fromkeys((14, *range(27, 32), 36, *range(50, 59), *range(71, 75), 81), _ISO_DATE),
    **dict.fromkeys((22, 77), f"{_ISO_DATE} hh:mm"),
    **dict.fromkeys((*range(32, 36), 75, 76, 78, 79, 80), "hh:mm:ss"),
}
_QUOTED_OR_DOT_IN_DATE = re.compile(r'("[^"]*"|\\.)|(?<=[dmy])\.', re.IGNORECASE)


def format_code(number: int, defined: Mapping[int, str]) -> str:
    """The format that has this number: one that the workbook defines, or a built-in one."""
    from xlrd.formatting import std_format_strings

    return _REGIONAL_FORMATS.get(number) or defined.get(number) or std_format_strings.get(number, GENERAL)


def unformatted(value: object) -> str:
    """A number has all its digits, where Excel would cut it to the column's width."""
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{value:.{DIGITS_KEPT}g}"
    return str(value).strip()


def as_shown(value: object, code: str, counts_from_1904: bool) -> str:
    """A value that its format hides, or cannot show, is given as it is."""
    from xlfmt import format_value

    if code.lower() in (GENERAL.lower(), "@") or isinstance(value, bool):
        return unformatted(value)
    try:
        shown = format_value(value, _with_literal_dots(code), counts_from_1904).strip()
    except (ArithmeticError, ValueError):  # such as a long number in a column of dates
        shown = ""
    return shown if shown.strip("#") else unformatted(value)


@lru_cache
def _with_literal_dots(code: str) -> str:
    """xlfmt would drop those of `dd.mm.yyyy`."""
    return _QUOTED_OR_DOT_IN_DATE.sub(lambda match: match[1] or r"\.", code)
