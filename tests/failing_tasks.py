"""Stand-ins for an export's tasks that fail for one assembly. Workers import them from here."""

import os

from archive_restore.errors import DamageError
from archive_restore.export.drawing_task import draw
from archive_restore.export.masters import make_masters_task


def _draw_but_for_the_first(fail, reader, orders):
    if any(0 in order.numbers for order in orders):
        fail()
    return draw(reader, orders)


def _meet_damage():
    raise DamageError("a segment does not match its checksum")


def draw_and_die(reader, orders):
    return _draw_but_for_the_first(lambda: os._exit(1), reader, orders)


def draw_and_meet_damage(reader, orders):
    return _draw_but_for_the_first(_meet_damage, reader, orders)


def make_masters_and_fail(reader, order, masters, scratch):
    if 0 in order.drawing.numbers and any(master.kind == "ora" for master in masters):
        raise MemoryError("no room for the layers")
    return make_masters_task(reader, order, masters, scratch)
