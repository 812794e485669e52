"""One game as the page plays it. It remembers no position: each question lists the moves so far."""

import asyncio
import json
import socket
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import tostring

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from engines.arrays import State
from engines.games import spec_of
from engines.games.external.loader import GameContractError
from engines.games.game import Game
from engines.games.notation import NotationError, at_move
from engines.games.render import Renderer
from engines.players import analyse_position
from engines.settings import Values
from engines.stopwatch import ProgressFn
from explore.errors import InputError, SweepError
from explore.space.references import NamedPlayer

_TOP_MOVES, _KEPT_AGENTS = 5, 8


class GameService:
    def __init__(
        self, game: str, rules: Values, agents: Sequence[str], find: Callable[[str], NamedPlayer]
    ) -> None:
        """`agents` are suggestions, the usual opponent first."""
        self._spec, self._rules, self._agents = spec_of(game), rules, list(agents)
        self.entrant = lru_cache(_KEPT_AGENTS)(find)

    def terms(self) -> dict[str, Any]:
        return {"sides": self._spec.sides, "rules": dict(self._rules), "agents": self._agents}

    def position(self, seed: int, moves: Sequence[str]) -> dict[str, Any]:
        """The outcome is side 0's, or None."""
        state, last = self._replayed(seed, moves)
        (side,), (outcome,) = self._game.status(state[None])
        legal = self._game.positions(state[None]).moves.tolist()
        return {
            "svg": tostring(self._renderer.render(state), "unicode"),
            "side": int(side),
            "outcome": None if np.isnan(outcome) else float(outcome),
            "legal": [self._told(state, move) for move in legal],
            "last": last,
        }

    def thought(
        self, seed: int, moves: Sequence[str], agent: str, on_progress: ProgressFn
    ) -> dict[str, Any]:
        """Values are for the side to move."""
        state, entrant = self._replayed(seed, moves)[0], self.entrant(agent)
        if not len(self._game.positions(state[None]).moves):
            raise NotationError("the game is over")
        rng = np.random.default_rng([seed, len(moves)])
        move, judge, weighed = analyse_position(
            entrant.player_spec, self._game, state, rng, on_progress
        )
        top = [
            self._told(state, each.move) | {"share": each.share, "value": each.value}
            for each in weighed[:_TOP_MOVES]
        ]
        return self._told(state, move) | {"judge": judge or entrant.name, "top": top}

    def _replayed(self, seed: int, moves: Sequence[str]) -> tuple[State, dict[str, Any] | None]:
        """Raises NotationError at an illegal move."""
        game, last = self._game, None
        states = game.start(1, np.random.default_rng(seed))
        for number, text in enumerate(moves, 1):
            with at_move(number):
                move = game.notation.parse_move(game, states[0], text)
            if number == len(moves):
                last = self._told(states[0], move)
            states = game.play(states, np.array([move]))
        return states[0], last

    def _told(self, state: State, move: int) -> dict[str, Any]:
        text, renderer = self._game.notation.format_move(state, move), self._renderer
        name, click_targets = (
            renderer.name(state, move) or text,
            renderer.click_targets(state, move),
        )
        return {"move": text, "name": name, "spots": click_targets}

    @cached_property
    def _game(self) -> Game:
        return self._spec.game(self._rules)

    @cached_property
    def _renderer(self) -> Renderer:
        return self._spec.renderer(self._game)


# The page's routes. They answer only that page, and are no public interface.

LOOPBACK = "127.0.0.1"
MAX_REQUEST_BYTES = 2**20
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


def serve(
    listener: socket.socket, tables: Mapping[str, GameService], opening: dict[str, Any]
) -> None:
    """Until it is interrupted. `opening` is what the page starts with."""
    with ThreadPoolExecutor(1) as engine:  # games and networks are not made to be shared

        def asking(
            answer: Callable[[GameService, _Question, ProgressFn], Any],
        ) -> Callable[[Request], Any]:
            async def endpoint(request: Request) -> Response:
                try:
                    question = await _read(request, tables)
                    work = lambda on_progress: answer(tables[question.game], question, on_progress)  # noqa: E731
                    return JSONResponse(await _while_wanted(request, engine, work))
                except (InputError, SweepError, NotationError, GameContractError) as error:
                    return _refusal(str(error), 400)

            return endpoint

        terms = opening | {"games": {name: table.terms() for name, table in tables.items()}}
        position = asking(lambda table, q, on_progress: table.position(q.seed, q.moves))
        thought = asking(
            lambda table, q, on_progress: table.thought(q.seed, q.moves, q.agent, on_progress)
        )
        routes = [
            Route("/terms", lambda request: JSONResponse(terms)),
            Route("/position", position, methods=["POST"]),
            Route("/thought", thought, methods=["POST"]),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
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


async def _read(request: Request, tables: Mapping[str, GameService]) -> _Question:
    body = bytearray()
    async for piece in request.stream():
        if len(body := body + piece) > MAX_REQUEST_BYTES:
            raise InputError(f"the request is past the limit of {MAX_REQUEST_BYTES:,} bytes")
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
    request: Request, engine: ThreadPoolExecutor, work: Callable[[ProgressFn], Any]
) -> Any:
    """A search stops at its next pulse once the page has hung up, as it does for an undo."""
    is_unwanted = threading.Event()

    def on_progress(done: int) -> None:
        if is_unwanted.is_set():
            raise CancelledError

    answer = asyncio.wrap_future(engine.submit(work, on_progress))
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
