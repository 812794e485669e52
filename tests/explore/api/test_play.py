"""`play`, as a browser and as another program see it."""

import http.client
import json
import re
import shlex
import signal
import subprocess
from contextlib import closing, contextmanager
from urllib.parse import urlencode, urlsplit
from xml.etree import ElementTree

import numpy as np
import pytest

from engines.games import GAMES
from engines.games.display import ANYWHERE
from explore.web.games import GameService
from explore.web.server import MAX_REQUEST_BYTES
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

    def visit(url, game=None, players=("", ""), moves=(), width=1200):
        page = browser.new_page(viewport={"width": width, "height": 800})
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda asked: asked.url.startswith(url) or errors.append(asked.url))
        fields = urlencode({"game": game, "player": players, "m": moves}, doseq=True)
        page.goto(f"{url}#{fields}" if game else url)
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


def shown(page):
    return int(settled(page).input_value("#ply"))


def random_game(game, length=1000, seed=0, **rules):
    """Returns the moves of a random game, and the position after them."""
    service, rng, moves = GameService(game, rules, [], print), np.random.default_rng(seed), []
    while (position := service.position(0, moves))["legal"] and len(moves) < length:
        moves.append(rng.choice(position["legal"])["move"])
    return moves, position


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
def test_each_game_is_played_by_clicking(visit, address, game):
    page, rng = visit(address), np.random.default_rng(0)
    page.select_option("#game", game)
    settled(page)
    for _ in range(5):
        before, board = played(page), page.inner_html("#board")
        click_a_move(page, rng)
    assert len(played(page)) >= 10
    assert " played " in page.inner_text("#verdict")
    page.click("#undo")
    assert (shown(page), page.inner_html("#board")) == (len(before), board)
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
    assert "limit of 12 moves" in page.inner_text("#notes")


def test_a_users_game_is_played_to_its_end(visit, tmp_path):
    game = ROOT / "examples" / "connect_four" / "game.py"
    with serving(game, "--agent", "minimax:depth=4", cwd=tmp_path) as url:
        page, rng = visit(url), np.random.default_rng(0)
        while "to move" in page.inner_text("#status"):
            click_a_move(page, rng)
        assert page.inner_text("#status") == "Yellow wins"
        assert page.locator("#board").text_content().count("Y") == len(played(page)) / 2


def test_a_game_outlasts_a_reload_back_another_game_and_another_player(visit, address):
    page, rng = visit(address, "minichess", ("", "greedy")), np.random.default_rng(0)
    for _ in range(2):
        click_a_move(page, rng)
    record = played(page)

    def is_kept():
        return played(settled(page)) == record and page.input_value("#game") == "minichess"

    assert len(record) == 4 and page.reload() and is_kept()
    page.goto("about:blank")
    assert page.go_back() and is_kept()
    for go_back in (page.go_back, lambda: page.select_option("#game", "minichess")):
        page.select_option("#game", "checkers")
        assert played(settled(page)) == []
        go_back()
        assert is_kept()
    page.click("#new")
    assert played(settled(page)) == []
    page.go_back()
    assert is_kept()
    page.fill("#player-1", "random")
    page.press("#player-1", "Enter")
    assert is_kept() and "player=random" in page.url


def test_undo_and_another_move_lose_nothing(visit, address):
    moves, _ = random_game("checkers", 22)
    page = visit(address, "checkers", ("", "random"), moves)
    page.click("#moves li >> nth=3")
    assert shown(page) == 4
    page.click("#undo")
    assert (shown(page), played(page)) == (2, moves)
    page.click("#redo")
    assert shown(page) == 4
    assert page.inner_text("#status") == "Black to move, after move 4 of 22"
    entries = page.evaluate("history.length")
    page.fill("#typed", "1-32")
    page.click("#send")
    page.wait_for_selector("#error:has-text('not a legal move')")
    assert played(page) == moves and page.evaluate("history.length") == entries
    page.click("#ply", position={"x": 1, "y": 5})
    other = next(move for move in ("9-13", "12-16") if move != moves[0])
    settled(page).fill("#typed", other)
    page.press("#typed", "Enter")
    assert played(settled(page))[0] == other
    page.go_back()
    assert played(settled(page)) == moves


def test_a_hint_is_the_opponents_own_move_and_shows_no_noise(visit, address):
    page = visit(address, "minichess", ("", "minimax:depth=2"), ["b2b3", "c4b3"])
    page.click("#hint")
    own = json.loads(
        ask(
            address,
            "/analysis",
            {"game": "minichess", "moves": played(page), "agent": "minimax:depth=2"},
        )[1]
    )
    assert (
        settled(page).inner_text("#verdict")
        == f"minimax:depth=2 would play {own['move']} for White."
    )
    assert not page.is_visible("#analysis")
    page = visit(address, "voronoi", ("", "uct:simulations=50"))
    page.click("#hint")
    assert settled(page).locator(".shown").count() == 1 and "+1.00" not in page.inner_text("aside")
    page = visit(address, "draft", ("", "uct:simulations=50"))
    page.click("#hint")
    assert set(settled(page).locator("#top td:last-child").all_inner_texts()) == {"too few visits"}


def test_no_request_cancels_another_over_a_slow_link(visit, address):
    page = visit(address, "minichess", ("", "greedy"))
    link = page.context.new_cdp_session(page)
    link.send("Network.enable")
    conditions = {
        "offline": False,
        "latency": 400,
        "downloadThroughput": -1,
        "uploadThroughput": -1,
    }
    link.send("Network.emulateNetworkConditions", conditions)
    page.select_option("#game", "checkers")
    page.click("#hint", force=True)
    assert settled(page).inner_text("#status") == "Black to move"
    for first in ("#hint", "#status"):  # a move during a hint, and a hint during a move
        page.click("#new")
        settled(page).click(first)
        page.click("[data-target='11']")
        page.click("[data-target='15']")
        assert page.get_attribute("body", "aria-busy") == "true"
        page.click("#hint", force=True)
        assert played(settled(page))[0] == "11-15" and len(played(page)) == 2


def test_the_draft_and_the_voronoi_game_explain_themselves(visit, address):
    moves, end = random_game("draft")
    page = visit(address, "draft", moves=moves)
    guide, cards = page.inner_text("#guide"), page.text_content("#board").replace("\xa0", " ")
    assert "higher total wins" in guide
    for power in ("attack", "defence", "boost", "guard", "heal", "taunt"):
        assert power in guide and power in cards
    notes = page.inner_text("#notes")
    first, second = map(
        float, re.search(r"First scores (\S+) and Second (\d\.\d+)", notes).groups()
    )
    assert np.sign(first - second) == end["outcome"] and "After round 1" in notes
    page = visit(address, "voronoi")
    assert "Red wins with over" in page.inner_text("#notes")
    assert "anywhere in this square" in page.text_content("#board")


@pytest.mark.parametrize(
    ("game", "position", "rules", "reason"),
    [
        ("minichess", "k4/1Q3/2K2/5/5 b", {}, "Black is checkmated"),
        ("minichess", "k4/2Q2/2K2/5/5 b", {}, "Black is stalemated"),
        ("minichess", "k4/5/2K2/5/5 b", {}, "enough pieces"),
        ("minichess", "k4/5/5/5/3RK w - - 100 60", {}, "100 moves with no capture"),
        ("minichess", "k4/5/5/5/3RK w moves" + " e1e2 a5a4 e2e1 a4a5" * 2, {}, "three times"),
        ("checkers", "B:W21:B", {}, "Black has no pieces"),
        ("checkers", "B:W32:B28", {}, "Black has no move"),
        ("checkers", "B:WK32:BK1:H80", {}, "80 moves with no capture"),
        ("hive", "Base;Draw;White[2];wS1;bS1 wS1-", {"max_plies": 2}, "limit of 2 moves"),
        (
            "hive",
            "Base;BlackWins;White[3];wS1;bS1 wS1-;wQ -wS1;bA1 bS1-",
            {"surround": 6, "max_plies": 4, "at_limit": "queen_pressure"},
            "White's has 1, and Black's 0",
        ),
        ("voronoi", "0.1,0.5 0.5,0.5", {"game_length": 2}, "Red has 30.00% of the area"),
    ],
)
def test_an_ending_has_its_reason(game, position, rules, reason):
    built = GAMES[game].game(rules)
    assert reason in GAMES[game].renderer(built).ending(
        built.notation.parse_position(built, position)
    )


def test_a_multi_jump_is_one_move(visit, address):
    moves, _ = random_game("checkers")
    ply = next(n for n, move in enumerate(moves) if move.count("x") > 1)
    page = visit(address, "checkers", moves=moves[:ply])
    *squares, last = moves[ply].split("x")
    for square in squares:
        page.click(f"[data-target='{square}']")
    assert "goes on" in page.inner_text("#prompt")
    page.click(f"[data-target='{last}']")
    assert played(settled(page)) == moves[: ply + 1]
    sides = page.locator("#moves li").evaluate_all("items => items.map((x) => x.dataset.side)")
    assert sides == [str(n % 2) for n in range(ply + 1)]
    page.click("#undo")
    assert shown(page) == ply
    reply = ask(
        address, "/analysis", {"game": "checkers", "moves": moves[:ply], "agent": "minimax"}
    )
    assert json.loads(reply[1])["move"] in {
        each["move"] for each in random_game("checkers", ply)[1]["legal"]
    }


def test_a_misspelt_player_is_corrected_at_once(visit, address):
    page = visit(address)
    page.fill("#player-1", "trail:9")
    page.press("#player-1", "Enter")
    page.wait_for_selector("body[aria-busy=false]")
    assert "did you mean 'trial:9'?" in page.inner_text("#error")
    assert page.inner_text("#status") == "Black needs another player"


def test_the_board_is_played_by_keyboard(visit, address):
    page = visit(address, "hive", moves=["wS1", "bS1 wS1-"])

    def press(*keys):
        for key in keys:
            settled(page).keyboard.press(key)
        return settled(page).evaluate(
            "document.activeElement.getAttribute('aria-label') ?? document.activeElement.id"
        )

    page.focus("#new")
    assert press("Tab") == "wQ, in hand"
    assert press("Enter") == "\\wS1"
    assert press("Escape", "ArrowRight", "Enter", "ArrowDown") == "-wS1"
    assert press("Enter") == "bQ, in hand" and played(page)[-1] == "wS2 -wS1"
    assert press("Tab") == "undo"


def test_a_game_of_two_agents_is_paused_clicked_replayed_and_played_anew(visit, address, swept):
    players = [f"trial:{design['trials'][0]}" for design in swept.summary["best"][:2]]
    page = visit(address, "hive", players)
    first = played(page)
    page.click("#new")
    page.wait_for_selector("#moves li >> nth=2")
    page.click("#pause")
    paused = played(settled(page))
    assert page.inner_text("#status").startswith("Paused")
    page.wait_for_timeout(900)
    assert played(page) == paused and len(paused) < len(first) == 12
    page.click("#pause")
    page.click("#moves li >> nth=1", delay=900)  # held down while other moves arrive
    assert shown(page) == 2 and len(played(page)) > len(paused)
    assert played(page)[:3] != first[:3]
    page.click("#replay")
    page.click("#moves li >> nth=0", delay=500)
    assert shown(page) == 1
    page.click("#replay")
    assert shown(page) == 12  # it went on to the record's end, where the agents did


def test_the_drafts_cards_can_be_read_on_a_phone(visit, address):
    page = visit(address, "draft", moves=random_game("draft", 4)[0], width=375)
    sizes = page.locator("#board text").evaluate_all(
        "all => all.map((x) => x.getAttribute('font-size') * x.getScreenCTM().a)"
    )
    assert min(sizes) > 11 and page.evaluate("document.documentElement.scrollWidth") <= 375


def test_the_main_paths_work_in_firefox(firefox, address):
    def find(selector):
        firefox.find_element("css selector", "body[aria-busy=false]")
        return firefox.find_element("css selector", selector)

    firefox.navigate(address)
    for game, clicks in {
        "hive": [".can", ".next"],
        "voronoi": [".can"],
        "draft": [".can", ".next"],
    }.items():
        find(f"#game option[value={game}]").click()
        for selector in clicks:
            find(selector).click()
        record = find("#moves").text
        firefox.refresh()
        assert find("#moves").text == record and len(record.splitlines()) == 2
        find("#undo").click()
        find("#hint").click()
        assert find(".shown") and "would play" in find("#verdict").text


@pytest.mark.parametrize("game", GAMES)
def test_every_legal_move_has_its_targets_on_the_board(game):
    service, (moves, _) = GameService(game, {}, [], print), random_game(game, 30)
    for ply in range(len(moves)):
        position = service.position(0, moves[:ply])
        shapes = (
            shape for each in position["drawings"] for shape in ElementTree.fromstring(each).iter()
        )
        targets = {shape.get("data-target") for shape in shapes if shape.get("aria-label")}
        assert {target for move in position["legal"] for target in move["targets"]} <= targets
    assert len(moves) > 8


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("/analysis", {"game": "minichess", "moves": ["a2a5"], "agent": "random"}, "move 1"),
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
