"""The page's routes, and a server for them."""

import json
import logging
import re
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path as FilePath
from typing import Annotated, Any, Literal

import numpy as np
import uvicorn
from fastapi import FastAPI, Path, Query, Request
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel, Field, FiniteFloat
from starlette.background import BackgroundTask

from archive_restore.archive.archive import Archive
from archive_restore.archive.verdict_log import Answer
from archive_restore.errors import RestoreError, SettingsError, VerdictError
from archive_restore.pipeline.suggestions import partners_of, snapped, warm_up
from archive_restore.review.auth import Guard, is_loopback
from archive_restore.review.review_session import ReviewSession
from archive_restore.review.tiles import Kind, Scenes
from archive_restore.review.view import GoneError, Order
from archive_restore.settings import Recommender
from archive_restore.verdicts.resolve import GivenVerdict

REFRESH_SECONDS = 1
PARTNERS_SHOWN = FOUND_SHOWN = 12
FOR_GOOD = {"Cache-Control": "private, max-age=31536000, immutable"}

Face = Annotated[str, Field(pattern="^f[0-9a-f]{16}$")]
FaceInPath = Annotated[str, Path(pattern="^f[0-9a-f]{16}$")]
AssemblyInPath = Annotated[str, Path(pattern="^a[0-9a-f]{16}$")]
Number = Annotated[FiniteFloat, Field(ge=-1e6, le=1e6)]

log = logging.getLogger(__name__)


class Posed(BaseModel):
    """The pose takes b's mask to a's: its turn and shift, and perhaps a point of the seam on b."""

    a: Face
    b: Face
    pose: Annotated[list[tuple[Number, Number]], Field(min_length=2, max_length=3)] | None = None

    def numbers(self) -> list[complex] | None:
        if self.pose and not 0.01 < abs(complex(*self.pose[0])) < 100:
            raise VerdictError("that pose is no turn")
        return [complex(*part) for part in [*self.pose, (0, 0)][:3]] if self.pose else None


class Shown(Posed):
    kind: Kind


class Judged(Posed):
    verdict: Answer
    who: Annotated[str, Field(max_length=200)] = ""


class Asked(BaseModel):
    recommender: Recommender = "default"
    skipped: set[str] = set()


def _json(value: object, status: int = 200) -> Response:
    """A point or a turn is a pair of numbers."""
    text = json.dumps(value, default=lambda x: [x.real, x.imag] if isinstance(x, complex) else x.item())
    return Response(text, status, {"Cache-Control": "no-store"}, "application/json")


def _add_looking(app: FastAPI, session: ReviewSession, scenes: Scenes) -> None:
    @app.get("/api/gallery")
    def gallery(q: str = "", order: Order = "size", page: Annotated[int, Query(ge=0)] = 0) -> Response:
        return _json(session.view.gallery(q, order, page))

    @app.get("/api/pieces")
    def pieces(q: str) -> Response:
        view = session.view
        return _json([view.piece(member) for member in view.matching(q)[:FOUND_SHOWN]])

    @app.get("/api/assembly/{name}")
    def assembly(name: AssemblyInPath) -> Response:
        return _json(scenes.assembly(view := session.view, view.assembly(name)))

    @app.get("/api/piece/{face}")
    def piece(face: FaceInPath) -> Response:
        member = (view := session.view).member(face)
        height, width, _ = scenes.piece(view.result, member)[0].shape
        return _json(view.piece(member) | {"width": width, "height": height})

    @app.get("/api/plate/{face}")
    def plate(face: FaceInPath) -> Response:
        return _json(scenes.plate(view := session.view, view.member(face)))

    @app.post("/api/seam")
    def seam(asked: Shown) -> Response:
        view = session.view
        return _json(scenes.seam(view, view.member(asked.a), view.member(asked.b), asked.numbers(), asked.kind))

    @app.get("/tiles/{key}/{level}/{column}/{row}")
    def tile(key: str, level: Annotated[int, Path(ge=0, le=10)], column: int, row: int) -> Response:
        return Response(scenes.tile(key, level, max(column, 0), max(row, 0)), 200, FOR_GOOD, "image/png")

    @app.get("/thumbnails/{name}")
    def thumbnail(name: AssemblyInPath) -> Response:
        return Response(
            scenes.thumbnail((view := session.view).result, view.assembly(name)), 200, FOR_GOOD, "image/webp"
        )

    @app.get("/pieces/{face}")
    def piece_picture(face: FaceInPath) -> Response:
        return Response(scenes.piece((view := session.view).result, view.member(face))[1], 200, FOR_GOOD, "image/png")

    @app.get("/downloads/{kind}/{name}")
    def download(kind: Literal["tiff", "ora", "pdf"], name: AssemblyInPath) -> Response:
        from archive_restore.export.masters import make_masters

        view, scratch = session.view, tempfile.TemporaryDirectory()
        ((_, path),) = make_masters(view.result, view.assembly(name), [kind], FilePath(scratch.name))
        return FileResponse(path, filename=path.name, background=BackgroundTask(scratch.cleanup))


def _add_judging(app: FastAPI, session: ReviewSession, who: str) -> None:
    @app.post("/api/questions")
    def questions(asked: Asked) -> Response:
        return _json(session.view.questions(asked.recommender, asked.skipped))

    @app.get("/api/partners/{face}")
    def partners(face: FaceInPath) -> Response:
        member = (view := session.view).member(face)
        joins, a, b = view.result.joins
        joined = {*b[(a == member) & joins["used"]].tolist(), *a[(b == member) & joins["used"]].tolist()}
        rows = partners_of(session.amender, view.result.numbers[member])
        others = np.searchsorted(view.result.ids, rows["b"])
        listed = [view.join(row, member, other) for row, other in zip(rows, others, strict=True) if other not in joined]
        return _json(listed[:PARTNERS_SHOWN])

    @app.post("/api/snap")
    def snap(asked: Posed) -> Response:
        view, pose = session.view, asked.numbers() or [complex("nan")] * 2
        a, b = view.result.numbers[[view.member(asked.a), view.member(asked.b)]]
        fit = snapped(session.amender, a, b, (pose[0], pose[1]))
        return _json({"pose": fit})

    @app.post("/api/verdicts")
    def verdict(given: Judged) -> Response:
        view, pose = session.view, given.numbers()
        a, b = (int(view.result.ids[view.member(face)]) for face in (given.a, given.b))
        opinion = GivenVerdict(
            a, b, given.verdict, given.who.strip(), (pose[0], pose[1]) if pose else None, "This pair"
        )
        stored, view = session.judge([opinion], who), session.view
        ends = [view.member(face) for face in (given.a, given.b)]
        met = view.result.verdict(*ends) not in list(view.result.unmet())
        return _json({"stored": len(stored), "met": met, "pieces": [view.piece(end) for end in ends]})


def make_app(session: ReviewSession, token: str, who: str) -> FastAPI:
    app = FastAPI(openapi_url=None)  # its own pages would load scripts from elsewhere
    app.add_middleware(Guard, token=token)

    @app.exception_handler(RestoreError)
    def refused(_: Request, error: RestoreError) -> Response:
        statuses: dict[Any, int] = {GoneError: 404, VerdictError: 409}
        return _json({"error": str(error)}, statuses.get(type(error), 503))

    _add_looking(app, session, Scenes())
    _add_judging(app, session, who)
    app.mount("/", StaticFiles(directory=FilePath(__file__).with_name("static"), html=True))
    return app


def _keep_fresh(session: ReviewSession, stop: threading.Event) -> None:
    while not stop.wait(REFRESH_SECONDS):
        try:
            session.refresh()
            warm_up(session.amender)
        except RestoreError as error:
            log.warning("%s", error)


@contextmanager
def serve_review(archive: Archive, host: str, port: int, token: str, who: str) -> Iterator[str]:
    if (token or not is_loopback(host)) and not re.fullmatch(r"[\w-]{16,}", token, re.ASCII):
        raise SettingsError(
            f"listening on {host} needs a token of 16 letters and digits or more in ARCHIVE_RESTORE_TOKEN"
        )
    session, stop = ReviewSession(archive), threading.Event()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RestoreError(f"cannot listen on {host}:{port}: {error.strerror or error}") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    options: dict[str, Any] = {"access_log": False, "log_config": None, "lifespan": "off", "ws": "none"}
    server = uvicorn.Server(uvicorn.Config(make_app(session, token, who), timeout_graceful_shutdown=5, **options))
    threads = [
        threading.Thread(target=server.run, args=([listener],)),
        threading.Thread(target=_keep_fresh, args=(session, stop)),
    ]
    for thread in threads:
        thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    finally:
        stop.set()
        server.should_exit = True
        for thread in threads:
            thread.join()
        listener.close()
