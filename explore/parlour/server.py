"""The page's routes. They answer only that page, and are no public interface."""

import asyncio
import json
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from engines.games.foreign.faults import BrokenRule
from engines.games.notation import NotationError
from engines.stopwatch import Pulse
from explore.errors import InputError, SweepError
from explore.parlour.table import Table

LOOPBACK = "127.0.0.1"
MOST_BYTES = 2**20
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SHAPE = 'ask like {"game": "hive", "seed": 0, "moves": ["wS1"], "agent": "random"}'


class _Question(NamedTuple):
    game: str
    seed: int = 0
    moves: list[str] = []  # noqa: RUF012
    agent: str = ""


def serve(listener: socket.socket, tables: Mapping[str, Table], opening: dict[str, Any]) -> None:
    """Until it is interrupted. `opening` is what the page starts with."""
    with ThreadPoolExecutor(1) as engine:  # games and networks are not made to be shared

        def asking(answer: Callable[[Table, _Question, Pulse], Any]) -> Callable[[Request], Any]:
            async def endpoint(request: Request) -> Response:
                try:
                    question = await _read(request, tables)
                    work = lambda pulse: answer(tables[question.game], question, pulse)  # noqa: E731
                    return JSONResponse(await _while_wanted(request, engine, work))
                except (InputError, SweepError, NotationError, BrokenRule) as error:
                    return _refusal(str(error), 400)

            return endpoint

        terms = opening | {"games": {name: table.terms() for name, table in tables.items()}}
        position = asking(lambda table, q, pulse: table.position(q.seed, q.moves))
        thought = asking(lambda table, q, pulse: table.thought(q.seed, q.moves, q.agent, pulse))
        routes = [
            Route("/terms", lambda request: JSONResponse(terms)),
            Route("/position", position, methods=["POST"]),
            Route("/thought", thought, methods=["POST"]),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("page"), html=True)),
        ]
        app = Starlette(routes=routes, middleware=[Middleware(BaseHTTPMiddleware, _own_page_only)])
        config = uvicorn.Config(
            app, log_level="error", lifespan="off", proxy_headers=False, timeout_graceful_shutdown=1
        )
        uvicorn.Server(config).run([listener])


async def _own_page_only(request: Request, go_on: RequestResponseEndpoint) -> Response:
    """Another site can send its own origin, or have its own name resolve to this machine."""
    host = request.headers.get("host", "")
    is_local = host.partition(":")[0] in (LOOPBACK, "localhost")
    is_own = request.headers.get("origin", f"http://{host}") == f"http://{host}"
    if not (is_local and is_own):
        return _refusal("requests from other origins are refused", 403)
    response = await go_on(request)
    response.headers.update(_HEADERS)
    return response


async def _read(request: Request, tables: Mapping[str, Table]) -> _Question:
    body = bytearray()
    async for piece in request.stream():
        if len(body := body + piece) > MOST_BYTES:
            raise InputError(f"the request is past the limit of {MOST_BYTES:,} bytes")
    try:
        question = _Question(**json.loads(body))
    except (ValueError, TypeError, RecursionError):
        raise InputError(_SHAPE) from None
    game, seed, moves, agent = question
    are_texts = isinstance(moves, list) and all(isinstance(x, str) for x in [game, agent, *moves])
    if not (are_texts and type(seed) is int and 0 <= seed < 2**63):
        raise InputError(_SHAPE)
    if game not in tables:
        raise InputError(f"the games here are {', '.join(tables)}")
    return question


async def _while_wanted(
    request: Request, engine: ThreadPoolExecutor, work: Callable[[Pulse], Any]
) -> Any:
    """A search stops at its next pulse once the page has hung up, as it does for an undo."""
    is_unwanted = threading.Event()

    def pulse(done: int) -> None:
        if is_unwanted.is_set():
            raise CancelledError

    answer = asyncio.wrap_future(engine.submit(work, pulse))
    hanging_up = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([answer, hanging_up], return_when=asyncio.FIRST_COMPLETED)
        return answer.result() if answer.done() else None
    finally:
        is_unwanted.set()
        answer.cancel()
        hanging_up.cancel()


def _refusal(reason: str, status: int) -> Response:
    return Response(json.dumps({"error": reason}), status, media_type="application/json")
