"""The text of a CSV file, which does not say what code page it is in."""
# ruff: noqa: RUF001

from __future__ import annotations

import json
import re

from archive_restore.errors import CatalogueError

_ACCENTED = "À-ÖØ-öø-ÿŒœŠšŽžŸ"
_LETTER = f"[A-Za-z{_ACCENTED}]"
# What other code pages look like when read as Windows-1252. A catalogue is mostly names and numbers, and on so few
# words chardet and charset-normalizer both garble some and refuse French. Each of these is no Western spelling.
_NOT_WESTERN = (
    "\ufffd",  # a byte that Windows-1252 lacks
    rf"(?<!{_LETTER})(?![àáåèéíóôöøÈÉØ](?!{_LETTER})|À [a-z])[{_ACCENTED}]+(?!{_LETTER})",  # a word of another script
    rf"(?![\xa0«»„“”‘’…–—°±×½¼¾])[^\0-\x7f{_ACCENTED}]{{2}}(?<![\xa0«»„“”‘’…–—°±×µ])",  # and such a word's signs
    rf"[£¤¥¦¨¬¯¸¹³ƒ‰ˆ˜]{_LETTER}|{_LETTER}[£¤¥¦¨¬¯¸ƒˆ˜]|{_LETTER}[º”„‚†‡][a-z]",  # a sign for a letter: Wroc³aw
    "[a-z][À-ÖØ-ÞŠŽŸ]|[ÃÂ][\xa1-\xbf]",  # MŸller from a Mac, and MÃ¼ller where UTF-8 is mixed in
    "[B-DF-HJ-NP-TV-Z]š[b-df-hj-np-tv-z]",  # and its Kšln
    "[ÐðÞþÝý]",  # Turkish, Czech or Baltic more often than Icelandic
    r"ì[a-z]|[Èè][aeiouáí]|øí|íè|eò|\bè\.",  # Czech and Croatian
    "ñ(?![aeiouáéíóú])|œæ|õ(?!e)|ç[b-df-hj-np-tv-z]",  # Polish, Hungarian and Latvian
)
_GARBLED = re.compile("|".join(_NOT_WESTERN))


def decode_table(data: bytes) -> str:
    """UTF-8, UTF-16, or Windows-1252 where that is plainly what it is."""
    try:
        return data.decode(json.detect_encoding(data))  # it tells the kinds of Unicode apart, in any text
    except UnicodeDecodeError:
        text = data.decode("cp1252", "replace")
    lines = re.split(r"\r\n?|\n", text)
    garbled = next((number for number, line in enumerate(lines, 1) if not line.isascii() and _GARBLED.search(line)), 0)
    if garbled:
        raise CatalogueError(
            f"line {garbled} is not Unicode, and its code page cannot be known: save it as CSV UTF-8 or as xlsx"
        )
    return text
