"""Clears up after a driver that was killed outright: Ray's agents would linger, and its logs stay.

Usage: watchdog.py FOLDER PID... It acts when its standard input, which the driver holds, is closed.
"""

import shutil
import sys
from contextlib import suppress

import psutil

if __name__ == "__main__":
    watched = [process for process in psutil.process_iter() if str(process.pid) in sys.argv[2:]]
    sys.stdin.read()
    for process in watched:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(sys.argv[1], ignore_errors=True)
