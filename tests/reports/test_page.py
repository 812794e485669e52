"""The page in headless Chromium, alone in a folder and with no network."""

import csv
import shutil
from pathlib import Path

import pytest

import explore
from tests.made_up import HOSTILE, hostile_runs, imported, runs

LAPTOP, PHONE = 1366, 375
TRIALS = "#table-trials"


@pytest.fixture
def visit(browser, tmp_path):
    """Fails the test if the page asks for anything, or logs an error."""
    troubles = []

    def visit(report, width=LAPTOP, **options):
        alone = shutil.copy(report, tmp_path / "sent.html")
        context = browser.new_context(
            viewport={"width": width, "height": 800}, offline=True, **options
        )
        page = context.new_page()
        page.on(
            "request",
            lambda r: (
                r.url == alone.as_uri() or r.url.startswith("data:") or troubles.append(r.url)
            ),
        )
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda message: troubles.append(message.text))
        page.goto(alone.as_uri())
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert troubles == []


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    return explore.report(db=imported(folder, hostile_runs(), HOSTILE[0]), out=folder)["report"]


def column(page, heading):
    place = page.locator(f"{TRIALS} th").all_inner_texts().index(heading) + 1
    return page.locator(f"{TRIALS} tbody td:nth-child({place})").all_inner_texts()


@pytest.mark.parametrize("width", [LAPTOP, PHONE])
def test_the_page_fits_and_its_figures_can_be_read(visit, swept, hostile, width):
    for report in (swept.folder / swept.summary["report"], hostile):
        page = visit(report, width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("dt").first.bounding_box()["y"] < 400
        sizes = page.evaluate("[...document.images].map(each => [each.naturalWidth, each.width])")
        assert len(sizes) >= 7
        assert all(natural > 0 and 9.5 * 4 / 3 * shown / natural > 8.5 for natural, shown in sizes)


def test_the_trials_sort_filter_and_open_their_diagnostics(visit, swept):
    page, trials = (
        visit(swept.folder / swept.summary["report"]),
        explore.export("trials", db=swept.db),
    )
    for is_rising in (True, False):
        page.locator(f"{TRIALS} th", has_text="Node-hours").click()
        order = trials.sort_values("node_hours", ascending=is_rising).trial
        assert column(page, "Trial") == list(map(str, order))
    for words, query in [
        ("HYBRID", "board == 'hybrid'"),
        ("board=simple depth > 1", "board == 'simple' and depth > 1"),
        (f"win_rate>={trials.win_rate.max():.0%}", f"win_rate == {trials.win_rate.max()}"),
        ("trial!=2", "trial != 2"),
    ]:
        page.fill(f"{TRIALS} input", words)
        assert sorted(column(page, "Trial")) == list(map(str, trials.query(query).trial))
    page.locator(f"{TRIALS} tbody button", has_text="3").click()
    losses = explore.export("iterations", db=swept.db).query("trial == 3").policy_loss
    chart = page.get_by_role("img", name="Policy loss (nats)")
    assert chart.locator("circle").count() == len(losses)
    assert f"{round(losses.max(), 3):g}" in chart.locator("text").all_text_contents()


def test_a_long_table_shows_its_first_rows_and_searches_all(visit, tmp_path):
    db = imported(tmp_path, runs(lambda *_: 0.5, axes={"size": range(600)}, seeds=1))
    report = explore.report(db=db, out=tmp_path)["report"]
    page = visit(report)
    assert len(column(page, "Trial")) == 500
    page.fill(f"{TRIALS} input", "size=599")
    assert column(page, "Trial") == ["599"]
    page.fill(f"{TRIALS} input", "")
    page.locator(TRIALS).get_by_role("button", name="Show all").click()
    assert (
        len(column(page, "Trial"))
        == len(column(visit(report, java_script_enabled=False), "Trial"))
        == 600
    )


def test_names_stay_text_in_the_page(visit, hostile):
    page = visit(hostile)
    assert page.title() == page.inner_text("h1") == HOSTILE[0]
    assert set(column(page, HOSTILE[0])) == set(HOSTILE[1:])
    assert (page.locator("b").count(), page.locator("script:not([type])").count()) == (0, 1)


def test_no_table_holds_a_formula(hostile):
    tables = list(Path(hostile).parent.glob("tables/*.csv"))
    cells = {
        cell
        for table in tables
        for row in csv.reader(table.read_text().splitlines())
        for cell in row
    }
    assert "'=SUM(A1)" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@", "+"))]
