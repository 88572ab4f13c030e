"""Serves the review page from background threads, and keeps its view of the archive fresh."""

from __future__ import annotations

import logging
import re
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from archive_restore.archive.archive import Archive
from archive_restore.errors import RestoreError, SettingsError
from archive_restore.pipeline.suggestions import warm_up
from archive_restore.review.auth import is_loopback
from archive_restore.review.review_session import ReviewSession
from archive_restore.review.routes import make_app

REFRESH_SECONDS = 1
SHUTDOWN_SECONDS = 5  # that requests in progress are given to finish
SHORTEST_TOKEN = 16

log = logging.getLogger(__name__)


@contextmanager
def serve_review(archive: Archive, host: str, port: int, token: str, who: str) -> Iterator[str]:
    """Gives the page's address. Port 0 takes any that is free."""
    _check_token(host, token)
    session = ReviewSession(archive)
    config = uvicorn.Config(
        make_app(session, token, who),
        access_log=False,
        log_config=None,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    stop = threading.Event()
    with _listen(host, port) as listener:
        threads = [
            threading.Thread(target=server.run, args=([listener],)),
            threading.Thread(target=_keep_fresh, args=(session, stop)),
        ]
        for thread in threads:
            thread.start()
        try:
            yield _url(host, listener)
        finally:
            stop.set()
            server.should_exit = True
            for thread in threads:
                thread.join()


def _check_token(host: str, token: str) -> None:
    """Only loopback may go without one."""
    if not token and is_loopback(host):
        return
    if len(token) < SHORTEST_TOKEN or not re.fullmatch(r"[\w-]+", token, re.ASCII):
        raise SettingsError(
            f"listening on {host} needs a token of {SHORTEST_TOKEN} letters and digits or more in ARCHIVE_RESTORE_TOKEN"
        )


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise RestoreError(f"cannot listen on {host}:{port}: {error.strerror or error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(host: str, listener: socket.socket) -> str:
    name = f"[{host}]" if listener.family == socket.AF_INET6 else host
    port = listener.getsockname()[1]
    return f"http://{name}:{port}/"


def _keep_fresh(session: ReviewSession, stop: threading.Event) -> None:
    while not stop.wait(REFRESH_SECONDS):
        try:
            session.refresh()
            warm_up(session.loaded)
        except RestoreError as error:
            log.warning("%s", error)
