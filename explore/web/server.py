"""The routes behind `play`'s page. They answer only that page, and are no public interface.

The server remembers no position: each request lists the moves so far. The page knows no rules: it
shows the game's own picture, and lights the click targets of the legal moves.
"""

import asyncio
import json
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, ThreadPoolExecutor
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeAlias
from xml.etree.ElementTree import tostring

import numpy as np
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

from engines.arrays import State
from engines.events import JobFailure
from engines.games import spec_of
from engines.games.display import NotationError, Renderer, at_move
from engines.games.game import Game
from engines.players import Turn, analyse_position
from engines.settings import Values
from engines.stopwatch import ProgressFn
from explore.errors import InputError, SweepError
from explore.space.references import NamedPlayer

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 2**20
_TOP_MOVES, _CACHED_PLAYERS = 5, 8
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_USAGE = 'ask like {"game": "hive", "seed": 0, "moves": ["wS1"], "agent": "random"}'


class GameService:
    """Answers the page's requests about one game."""

    def __init__(
        self,
        game: str,
        rules: Values,
        agents: Sequence[str],
        find_player: Callable[[str], NamedPlayer],
    ) -> None:
        """Sets up `game` under its checked `rules`. It is compiled on first use.

        The page suggests the `agents`, of which the first is the default opponent.
        """
        self._spec, self._rules, self._agents = spec_of(game), rules, list(agents)
        self.find_player = lru_cache(_CACHED_PLAYERS)(find_player)

    def describe(self) -> dict[str, Any]:
        """Returns the names of the sides, the rules and the suggested agents."""
        return {"sides": self._spec.sides, "rules": dict(self._rules), "agents": self._agents}

    def position(self, seed: int, moves: Sequence[str]) -> dict[str, Any]:
        """Returns the picture and the legal moves after `moves`. The outcome is side 0's."""
        (_, state, _), last = self._replay(seed, moves)
        (side,), (outcome,) = self._game.status(state[None])
        legal = self._game.positions(state[None]).moves.tolist()
        return {
            "svg": tostring(self._renderer.render(state), "unicode"),
            "side": int(side),
            "outcome": None if np.isnan(outcome) else float(outcome),
            "legal": [self._move_json(state, move) for move in legal],
            "last": last,
        }

    def analysis(
        self, seed: int, moves: Sequence[str], agent: str, on_progress: ProgressFn
    ) -> dict[str, Any]:
        """Returns `agent`'s move after `moves`, and the top moves. Values are the mover's."""
        turn, player = self._replay(seed, moves)[0], self.find_player(agent)
        state = turn.state
        if not len(self._game.positions(state[None]).moves):
            raise NotationError("the game is over")
        rng = np.random.default_rng([seed, len(moves)])
        move, analyst, candidates = analyse_position(player.player_spec, turn, rng, on_progress)
        top = [
            self._move_json(state, each.move) | {"share": each.share, "value": each.value}
            for each in candidates[:_TOP_MOVES]
        ]
        return self._move_json(state, move) | {"analyst": analyst or player.name, "top": top}

    def _replay(self, seed: int, moves: Sequence[str]) -> tuple[Turn, dict[str, Any] | None]:
        """Returns the turn after `moves`, and the last move. An illegal one is a NotationError."""
        game, last, history = self._game, None, []
        states = game.start(1, np.random.default_rng(seed))
        for number, text in enumerate(moves, 1):
            with at_move(number):
                move = game.notation.parse_move(game, states[0], text)
            if number == len(moves):
                last = self._move_json(states[0], move)
            states = game.play(states, np.array([move]))
            history.append(move)
        return Turn(game, states[0], history), last

    def _move_json(self, state: State, move: int) -> dict[str, Any]:
        text = self._game.notation.format_move(state, move)
        name = self._renderer.name(state, move) or text
        return {"move": text, "name": name, "targets": self._renderer.click_targets(state, move)}

    @cached_property
    def _game(self) -> Game:
        return self._spec.game(self._rules)

    @cached_property
    def _renderer(self) -> Renderer:
        return self._spec.renderer(self._game)


class _Query(BaseModel, strict=True, extra="forbid"):
    """The body of a request: a position, and for an analysis the agent to ask."""

    game: str
    seed: int = Field(default=0, ge=0, lt=2**63)
    moves: list[str] = []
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
            post("/position", lambda game, query, _: game.position(query.seed, query.moves)),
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
