"""`play`, as a browser and as another program see it."""

import http.client
import json
import shlex
import signal
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlsplit
from xml.etree import ElementTree

import numpy as np
import pytest

from engines.games import GAMES
from engines.games.display import ANYWHERE
from explore.web.server import MAX_REQUEST_BYTES, GameService
from tests.helpers import EXPLORE, PATIENCE_SECONDS, ROOT, command


@contextmanager
def serving(*arguments, cwd):
    words = [*EXPLORE, "play", *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=cwd, **pipes) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.send_signal(signal.SIGINT)
        assert "Traceback" not in server.stderr.read()


@pytest.fixture(scope="module")
def address(swept):
    with serving(cwd=swept.folder) as url:
        yield url


@pytest.fixture
def visit(browser):
    """Fails the test if the page has an error, or asks another host for anything."""
    errors = []

    def visit(url):
        page = browser.new_page(viewport={"width": 1200, "height": 800})
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda asked: asked.url.startswith(url) or errors.append(asked.url))
        page.goto(url)
        return settled(page)

    yield visit
    for context in browser.contexts:
        context.close()
    assert errors == []


def settled(page):
    page.wait_for_selector("body[aria-busy=false]")
    assert page.inner_text("#error") == ""
    return page


def played(page):
    return page.locator("#moves li").all_inner_texts()


def click_a_move(page, rng):
    """Only what the page has lit is clicked."""
    before = len(played(page))
    while len(played(page)) == before:
        offers = (page.locator(kind) for kind in (".next", "#choices button", ".can"))
        lit = next(each for each in offers if each.count())
        chosen = lit.nth(int(rng.integers(lit.count())))
        is_open = chosen.get_attribute("data-target") == ANYWHERE
        chosen.click(
            position=dict(zip("xy", rng.uniform(20, 400, 2), strict=True)) if is_open else None
        )
        settled(page)


def ask(url, route, body, **headers):
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        connection.request(
            "POST", route, body if isinstance(body, str) else json.dumps(body), headers
        )
        response = connection.getresponse()
        return response.status, response.read().decode()


@pytest.mark.parametrize("game", GAMES)
def test_each_game_is_played_by_clicking(visit, address, game, tmp_path):
    page, rng = visit(address), np.random.default_rng(0)
    page.select_option("#game", game)
    settled(page)
    for _ in range(5):
        before, board = played(page), page.inner_html("#board")
        click_a_move(page, rng)
    assert len(played(page)) >= 10 and page.locator("#top tr").count() > 0
    assert " saw " in page.inner_text("#value")
    page.screenshot(path=tmp_path / f"{game}.png")
    page.click("#undo")
    assert played(settled(page))[: len(before)] == before
    if len(played(page)) == len(before):  # else it was a hop of a longer jump
        assert page.inner_html("#board") == board
    page.click("#hint")
    assert settled(page).locator(".shown").count() > 0


def test_the_studys_best_trial_is_the_opponent(visit, address, swept):
    page = visit(address)
    assert page.input_value("#player-1") == f"trial:{swept.summary['best'][0]['trials'][0]}"
    rng = np.random.default_rng(1)
    while "to move" in page.inner_text("#status"):
        click_a_move(page, rng)
    assert page.inner_text("#status") in ("White wins", "Black wins", "Draw")
    assert len(played(page)) == 12  # the study's limit
    assert page.locator(".can").count() == 0


def test_a_users_game_is_played_to_its_end(visit, tmp_path):
    game = ROOT / "examples" / "connect_four" / "game.py"
    with serving(game, "--agent", "minimax:depth=4", cwd=tmp_path) as url:
        page, rng = visit(url), np.random.default_rng(0)
        while "to move" in page.inner_text("#status"):
            click_a_move(page, rng)
        page.screenshot(path=tmp_path / "connect_four.png")
        assert page.inner_text("#status") == "Yellow wins"
        assert page.locator("#board").text_content().count("Y") == len(played(page)) / 2


def test_two_agents_play_and_their_game_is_replayed(visit, tmp_path):
    from playwright.sync_api import expect  # slow to import

    flags = ["--agent", "greedy", "--agent", "random", "--set", "max_plies=4"]
    with serving("minichess", *flags, cwd=tmp_path) as url:
        page = visit(url)
        record, end = played(page), page.inner_html("#board")
        page.click("#back")
        assert len(record) == 4 and settled(page).inner_html("#board") != end
        page.click("#replay")
        expect(page.locator("#status")).to_have_text("White to move", timeout=60_000)
        assert (played(settled(page)), page.inner_html("#board")) == (record, end)


@pytest.mark.parametrize("game", GAMES)
def test_every_legal_move_has_its_targets_on_the_board(game):
    service, rng, moves = GameService(game, {}, [], print), np.random.default_rng(0), []
    while (position := service.position(0, moves))["legal"] and len(moves) < 40:
        targets = {
            each.get("data-target") for each in ElementTree.fromstring(position["svg"]).iter()
        }
        assert {target for move in position["legal"] for target in move["targets"]} <= targets
        moves.append(rng.choice(position["legal"])["move"])
    assert len(moves) > 8


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("/position", {"game": "minichess", "moves": ["a2a5"]}, "move 1"),
        ("/position", {"game": "go"}, "the games here are"),
        ("/position", {"game": "hive", "seed": -1}, "ask like"),
        ("/position", {"game": "hive", "seed": True}, "ask like"),
        ("/position", {"game": "hive", "move": []}, "ask like"),
        ("/position", "[" * 5000, "ask like"),
        ("/position", " " * (MAX_REQUEST_BYTES + 1), "past the limit"),
        ("/analysis", {"game": "hive", "agent": "trial:99"}, "99"),
        ("/analysis", {"game": "hive", "agent": "uhp:depth=1,command=true"}, "with --agent"),
    ],
    ids=range(9),
)
def test_a_bad_request_is_refused_with_its_cause(address, route, body, message):
    status, answer = ask(address, route, body)
    assert status == 400 and message in json.loads(answer)["error"]


@pytest.mark.parametrize(
    ("header", "status", "reason"),
    [
        ({"Origin": "http://example.org"}, 403, "other origins"),
        ({"Origin": "null"}, 403, "other origins"),
        ({"Host": "example.org"}, 400, "Invalid host header"),
    ],
)
def test_other_origins_and_hosts_are_refused(address, header, status, reason):
    assert urlsplit(address).hostname == "127.0.0.1"
    assert ask(address, "/position", {"game": "hive"}, Origin=address.rstrip("/"))[0] == 200
    refusal = ask(address, "/position", {"game": "hive"}, **header)
    assert refusal[0] == status and reason in refusal[1]


@pytest.mark.slow
def test_an_engine_that_was_named_at_the_start_answers_the_page(tmp_path):
    engine = f"uhp:depth=1,command={shlex.join([*EXPLORE, 'uhp', '--agent', 'minimax'])}"
    with serving("--agent", engine, cwd=tmp_path) as url:
        status, answer = ask(url, "/analysis", {"game": "hive", "moves": ["wS1"], "agent": engine})
    assert status == 200 and json.loads(answer)["move"].startswith("b")


def test_a_port_in_use_and_an_unknown_agent_are_named(address, tmp_path):
    taken = command("play", "--port", urlsplit(address).port, cwd=tmp_path, status=2)
    assert "already in use" in taken.stderr
    assert "gredy" in command("play", "--agent", "gredy", cwd=tmp_path, status=2).stderr
