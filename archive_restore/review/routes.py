"""The page's routes. Each takes the session's view once, so its answer is of one state of the result."""

import json
import tempfile
from pathlib import Path as FilePath
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import FastAPI, Path, Query, Request
from fastapi.responses import FileResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.background import BackgroundTask

from archive_restore.errors import RestoreError, VerdictError
from archive_restore.pipeline.suggestions import partners_of, snapped
from archive_restore.results.placed_verdicts import UNMET
from archive_restore.review.assembly_cards import Order, gallery_page
from archive_restore.review.auth import Guard
from archive_restore.review.request_bodies import (
    ASSEMBLY_NAME,
    FRAGMENT_NAME,
    PairRequest,
    QuestionsRequest,
    SeamRequest,
    VerdictRequest,
)
from archive_restore.review.result_scenes import describe_assembly_scene, describe_plate_scene
from archive_restore.review.review_session import ReviewSession
from archive_restore.review.seam_scenes import describe_seam_scene
from archive_restore.review.tiles import Scenes, piece_pixels, piece_png
from archive_restore.review.view import GoneError
from archive_restore.verdicts.resolve import GivenVerdict

PARTNERS_SHOWN = 12
FOUND_SHOWN = 12
UNSETTLED_SHOWN = 200
COARSEST_LEVEL = 10  # of tiles, as in viewer.js
_STATUS_BY_ERROR: dict[type[RestoreError], int] = {GoneError: 404, VerdictError: 409}
_UNAVAILABLE = 503  # for any other

FragmentName = Annotated[str, Path(pattern=FRAGMENT_NAME)]
AssemblyName = Annotated[str, Path(pattern=ASSEMBLY_NAME)]


def make_app(session: ReviewSession, token: str, who: str) -> FastAPI:
    """`who` is the reviewer of any verdict that names none."""
    app = FastAPI(openapi_url=None)  # its own pages would load scripts from elsewhere
    app.add_middleware(Guard, token=token)

    @app.exception_handler(RestoreError)
    def refused(_: Request, error: RestoreError) -> Response:
        return _json({"error": str(error)}, _STATUS_BY_ERROR.get(type(error), _UNAVAILABLE))

    scenes = Scenes()
    _add_lists(app, session)
    _add_scenes(app, session, scenes)
    _add_pictures(app, session, scenes)
    _add_verdicts(app, session, who)
    app.mount("/", StaticFiles(directory=FilePath(__file__).with_name("static"), html=True))
    return app


def _json(value: object, status: int = 200) -> Response:
    return Response(
        json.dumps(value, default=_as_plain_value), status, {"Cache-Control": "no-store"}, "application/json"
    )


def _as_plain_value(number: Any) -> object:
    """Of a complex number or one of NumPy's."""
    return [number.real, number.imag] if isinstance(number, complex) else number.item()


def _lasting_picture(data: bytes, media_type: str) -> Response:
    return Response(data, 200, {"Cache-Control": "private, max-age=31536000, immutable"}, media_type)


def _add_lists(app: FastAPI, session: ReviewSession) -> None:
    @app.get("/api/gallery")
    def gallery(q: str = "", order: Order = "size", page: Annotated[int, Query(ge=0)] = 0) -> Response:
        return _json(gallery_page(session.view, q, order, page))

    @app.get("/api/pieces")
    def pieces(q: str) -> Response:
        view = session.view
        return _json([view.describe_piece(member) for member in view.matching(q)[:FOUND_SHOWN]])

    @app.get("/api/piece/{name}")
    def piece(name: FragmentName) -> Response:
        view = session.view
        member = view.member(name)
        height, width, _ = piece_pixels(view.result, member).shape
        return _json(view.describe_piece(member) | {"width": width, "height": height})

    @app.post("/api/questions")
    def questions(asked: QuestionsRequest) -> Response:
        return _json(session.view.questions(asked.recommender, asked.skipped))

    @app.get("/api/partners/{name}")
    def partners(name: FragmentName) -> Response:
        view = session.view
        member = view.member(name)
        joins = partners_of(session.loaded, view.fragments.numbers[member])
        others = np.searchsorted(view.fragments.ids, joins["b"])
        already_joined = view.joined_to(member)
        open_joins = [(join, other) for join, other in zip(joins, others, strict=True) if other not in already_joined]
        return _json([view.describe_join(join, member, other) for join, other in open_joins[:PARTNERS_SHOWN]])


def _add_scenes(app: FastAPI, session: ReviewSession, scenes: Scenes) -> None:
    @app.get("/api/assembly/{name}")
    def assembly(name: AssemblyName) -> Response:
        view = session.view
        return _json(describe_assembly_scene(scenes, view, view.assembly(name)))

    @app.get("/api/plate/{name}")
    def plate(name: FragmentName) -> Response:
        view = session.view
        return _json(describe_plate_scene(scenes, view, view.member(name)))

    @app.post("/api/seam")
    def seam(asked: SeamRequest) -> Response:
        view = session.view
        a = view.member(asked.a)
        b = view.member(asked.b)
        return _json(describe_seam_scene(scenes, view, a, b, asked.proposal(), asked.kind))


def _add_pictures(app: FastAPI, session: ReviewSession, scenes: Scenes) -> None:
    @app.get("/tiles/{key}/{level}/{column}/{row}")
    def tile(key: str, level: Annotated[int, Path(ge=0, le=COARSEST_LEVEL)], column: int, row: int) -> Response:
        return _lasting_picture(scenes.tile_png(key, level, max(column, 0), max(row, 0)), "image/png")

    @app.get("/thumbnails/{name}")
    def thumbnail(name: AssemblyName) -> Response:
        view = session.view
        return _lasting_picture(scenes.thumbnail_webp(view.result, view.assembly(name)), "image/webp")

    @app.get("/pieces/{name}")
    def piece_picture(name: FragmentName) -> Response:
        view = session.view
        return _lasting_picture(piece_png(view.result, view.member(name)), "image/png")

    @app.get("/downloads/{kind}/{name}")
    def download(kind: Literal["tiff", "ora", "pdf"], name: AssemblyName) -> Response:
        from archive_restore.export.masters import make_master

        view = session.view
        scratch = tempfile.TemporaryDirectory()
        path = make_master(view.result, view.assembly(name), kind, FilePath(scratch.name))
        return FileResponse(path, filename=path.name, background=BackgroundTask(scratch.cleanup))


def _add_verdicts(app: FastAPI, session: ReviewSession, who: str) -> None:
    @app.get("/api/unsettled")
    def unsettled() -> Response:
        view = session.view
        verdicts = view.result.verdicts.in_state("disputed", *UNMET)
        by_pair = sorted(verdicts, key=lambda placed: (placed.verdict.a, placed.verdict.b))
        return _json([view.describe_verdict(placed) for placed in by_pair[:UNSETTLED_SHOWN]])

    @app.get("/api/rulings/{name}")
    def rulings(name: FragmentName) -> Response:
        view = session.view
        return _json([view.describe_verdict(placed) for placed in view.result.verdicts.on_piece(view.member(name))])

    @app.post("/api/snap")
    def snap(asked: PairRequest) -> Response:
        view = session.view
        a = view.fragments.numbers[view.member(asked.a)]
        b = view.fragments.numbers[view.member(asked.b)]
        proposal = asked.proposal()
        anywhere = complex("nan"), complex("nan")
        return _json({"pose": snapped(session.loaded, a, b, proposal.pose if proposal else anywhere)})

    @app.post("/api/verdicts")
    def verdict(given: VerdictRequest) -> Response:
        before = session.view
        a_id, b_id = (int(before.fragments.ids[before.member(name)]) for name in (given.a, given.b))
        proposal = given.proposal()
        pose = proposal.pose if proposal else None
        added = session.judge([GivenVerdict(a_id, b_id, given.verdict, given.who.strip(), pose, "This pair")], who)

        after = session.view
        a = after.member(given.a)
        b = after.member(given.b)
        states = {placed.state for placed in after.result.verdicts.between(a, b)}
        return _json(
            {
                "stored": len(added.verdicts),
                "met": states <= {"holds"},
                "disputed": "disputed" in states,
                "others": sorted({other.who for other in added.not_lifted}),
                "pieces": [after.describe_piece(a), after.describe_piece(b)],
            }
        )
