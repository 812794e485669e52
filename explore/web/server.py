"""The routes behind `play`'s page. They answer only that page, and are no public interface.

The server remembers no position: each request lists the moves so far. The page knows no rules: it
shows the game's own picture, and lights the click targets of the legal moves.
"""

import asyncio
import json
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import uvicorn
from pydantic import BaseModel, Field, ValidationError
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from engines.events import JobFailure
from engines.games.display import NotationError
from engines.stopwatch import ProgressFn
from explore.errors import InputError, SweepError
from explore.web.games import GameService

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 2**20
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_USAGE = 'ask like {"game": "hive", "seed": 0, "moves": ["wS1"], "agent": "random"}'


class _Query(BaseModel, strict=True, extra="forbid"):
    """The body of a request: a game's record, the place in it to show, and an agent to ask."""

    game: str
    seed: int = Field(default=0, ge=0, lt=2**63)
    moves: list[str] = []
    ply: int | None = Field(default=None, ge=0)
    agent: str = ""


_Handler: TypeAlias = Callable[[GameService, _Query, ProgressFn], dict[str, Any]]


def serve(
    listener: socket.socket, services: Mapping[str, GameService], start: dict[str, Any]
) -> None:
    """Serves each game's service on `listener`, a loopback socket, until it is interrupted.

    `start` has the `game`, `players` and `seed` that the page opens with.
    """
    setup = start | {"games": {name: service.describe() for name, service in services.items()}}
    with ThreadPoolExecutor(1) as pool:  # games and networks are not thread-safe

        def post(path: str, handler: _Handler) -> Route:
            return Route(path, partial(_respond, services, pool, handler), methods=["POST"])

        routes = [
            Route("/setup", lambda request: JSONResponse(setup)),
            post("/position", lambda game, q, _: game.position(q.seed, q.moves, q.ply)),
            post("/player", lambda game, q, _: {"name": game.find_player(q.agent).name}),
            post("/analysis", lambda game, q, tick: game.analysis(q.seed, q.moves, q.agent, tick)),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ]
        # Another site can have its own name resolve to this machine, or send its own origin.
        middleware = [
            Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"]),
            Middleware(BaseHTTPMiddleware, _require_same_origin),
        ]
        app = Starlette(routes=routes, middleware=middleware)
        config = uvicorn.Config(
            app, log_level="error", lifespan="off", proxy_headers=False, timeout_graceful_shutdown=1
        )
        uvicorn.Server(config).run([listener])


async def _require_same_origin(request: Request, call_next: RequestResponseEndpoint) -> Response:
    own_origin = f"http://{request.headers['host']}"
    if request.headers.get("origin", own_origin) != own_origin:
        return _error_response("requests from other origins are refused", 403)
    response = await call_next(request)
    response.headers.update(_SECURITY_HEADERS)
    return response


async def _respond(
    services: Mapping[str, GameService], pool: Executor, handler: _Handler, request: Request
) -> Response:
    try:
        query = await _read_query(request)
        if query.game not in services:
            raise InputError(f"the games here are {', '.join(services)}")
        if query.agent:  # at once, though the pool may be compiling a game
            services[query.game].check_spelling(query.agent)
        work = partial(handler, services[query.game], query)
        return JSONResponse(await _run_until_disconnect(request, pool, work))
    except (InputError, SweepError, NotationError, JobFailure) as error:
        return _error_response(str(error), 400)


async def _read_query(request: Request) -> _Query:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise InputError(f"the request is past the limit of {MAX_REQUEST_BYTES:,} bytes")
    try:
        return _Query.model_validate_json(body)
    except ValidationError:
        raise InputError(_USAGE) from None


async def _run_until_disconnect(
    request: Request, pool: Executor, work: Callable[[ProgressFn], Any]
) -> Any:
    """Runs `work` in the pool, and stops its search if the page hangs up, as it does to undo."""
    cancelled = threading.Event()

    def on_progress(done: int) -> None:
        if cancelled.is_set():
            raise CancelledError

    result = asyncio.wrap_future(pool.submit(work, on_progress))
    disconnect = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([result, disconnect], return_when=asyncio.FIRST_COMPLETED)
        return result.result() if result.done() else None
    finally:
        cancelled.set()
        result.cancel()
        disconnect.cancel()


def _error_response(message: str, status: int) -> Response:
    return Response(json.dumps({"error": message}), status, media_type="application/json")
