"""The page in headless Chromium, alone in a folder and with no network."""

import base64
import csv
import io
import itertools
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import explore
from tests.helpers import TINY_SPACE
from tests.made_up import HOSTILE, hostile_runs, imported, learner, runs

LAPTOP, PHONE, A4 = 1366, 375, 718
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
                r.url == alone.as_uri()
                or r.url.startswith(("data:", "blob:"))
                or troubles.append(r.url)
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


def column(page, heading, table=TRIALS):
    place = page.locator(f"{table} th").all_text_contents().index(heading) + 1
    return page.locator(f"{table} tbody td:nth-child({place})").all_text_contents()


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


LONG = [f"resnet-with-a-long-name-{middle}-and-a-long-ending" for middle in ("relu", "gelu")]


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    """Has the `trials`, `db` and `report` of a study whose designs take many letters to name."""
    folder = tmp_path_factory.mktemp("made-up")
    axes = {"board": ["flat", "cells"], "depth": [2, 4, 6, 100], "net": LONG, "optimiser": LONG}
    frame = runs(
        lambda design, n: learner(design | {"depth": min(8, design["depth"])}, n),
        axes=axes,
        seeds=2,
        checkpoints=range(4),
    )
    db = imported(folder, frame.assign(energy_wh=frame.depth / 100 * 2.0**frame.checkpoint / 7))
    found = explore.report(db=db, out=folder, target=0.7)
    return found | {"db": db, "trials": explore.export("trials", db=db)}


@pytest.mark.parametrize(("width", "height"), [(LAPTOP, 650), (PHONE, 560)])
def test_the_first_screen_has_the_pick_the_spend_and_the_price(visit, swept, width, height):
    page = visit(swept.folder / swept.summary["report"], width)
    assert page.locator(".key-figures dt").all_inner_texts() == [
        "Build",
        "Expect",
        "Spent",
        "The full space",
    ]
    box = page.get_by_text("A node-hour is one whole machine").bounding_box()
    assert box["y"] + box["height"] < height
    assert "node-seconds" in page.inner_text(".key-figures")
    assert not re.search(r"\de-\d|`|<code", page.inner_text(".statements >> nth=0"))


def test_a_filter_finds_the_rows_that_it_names_or_says_that_it_cannot(visit, made_up):
    page, trials = visit(made_up["report"]), made_up["trials"]
    for words, query in [
        ("energy<0.06", "energy_mwh < 0.06e-6"),
        ("energy < 0.00006 kWh", "energy_mwh < 0.06e-6"),
        ("win rate>80%", "win_rate > 0.8"),
        ("cells win rate ≥ 0.8", "win_rate >= 0.8 and board == 'cells'"),
        ("node-hours>1,000", "node_hours > 1000"),
        ("node-hours=8,000", "node_hours == 8000"),
        ("depth=4,6", "depth in (4, 6)"),
        ("depth=4,100", "depth in (4, 100)"),
        ("depth != 4, 6 board=flat", "depth not in (4, 6) and board == 'flat'"),
        ("depth==4", "depth == 4"),
        ("depth=100,256", "depth == 100"),
        ("depth=4, board≠flat and win rate>0.1.", "depth == 4 and board != 'flat'"),
    ]:
        page.fill(f"{TRIALS} input", words)
        expected = list(map(str, trials.query(query).trial))
        assert column(page, "Trial") == expected and 0 < len(expected) < len(trials), words
    for words in (
        "dept>4",
        "depth>deep",
        "depth>4%",
        "board>4",
        "depth=",
        "depth>0,5",
        "depth:4",
        "flat or cells",
        "net=resnet",
    ):
        page.fill(f"{TRIALS} input", words)
        assert page.inner_text(f"{TRIALS} output").startswith("Not understood"), words


def test_a_filter_and_its_rows_agree_after_back(visit, made_up):
    page = visit(made_up["report"])
    page.fill(f"{TRIALS} input", "depth=4")
    page.goto("data:text/html,elsewhere")
    page.go_back()
    assert (page.input_value(f"{TRIALS} input"), set(column(page, "depth"))) == ("depth=4", {"4"})


def test_pointing_names_a_point_and_a_target_finds_the_cheapest(visit, made_up):
    page = visit(made_up["report"], PHONE, has_touch=True)
    figure, cheapest = page.locator("#figure-pareto"), made_up["cheapest"]
    name = " ".join(f"{axis}={cheapest[axis]}" for axis in made_up["axes"])
    assert f"{name} at checkpoint {cheapest['checkpoint']}" in figure.locator("output").inner_text()

    figure.locator("input").fill(f"{100 * made_up['pareto'][-1]['expected'] - 1e-6}")
    (ring := figure.locator(".cheapest")).scroll_into_view_if_needed()
    box, line = ring.bounding_box(), figure.locator(".target-line").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    assert line["y"] == pytest.approx(y, abs=2)
    figure.locator(".target-line").evaluate("line => (line.hidden = true)")
    red, _, blue = pixels(page, clip={"x": x, "y": y, "width": 1, "height": 1})[0, 0]
    assert red > blue + 100  # the ring is around the front's own marker
    page.touchscreen.tap(x, y)
    assert figure.locator(".tip").inner_text() in figure.locator("output").inner_text()
    figure.locator("input").fill("100")
    assert "No design" in figure.locator("output").inner_text() and not ring.is_visible()


def pixels(page, **options):
    return np.asarray(Image.open(io.BytesIO(page.screenshot(**options))).convert("RGB"), int)


def test_a_figure_and_a_filtered_table_are_downloaded(visit, made_up, hostile):
    def download(page, target):
        with page.expect_download() as caught:
            target.click()
        return caught.value.suggested_filename, Path(caught.value.path()).read_bytes()

    page = visit(made_up["report"])
    name, data = download(page, page.get_by_role("link", name="figures/pareto.pdf"))
    assert (name, data) == (
        "pareto.pdf",
        (Path(made_up["report"]).parent / "figures" / name).read_bytes(),
    )
    page = visit(hostile)
    page.fill(f"{TRIALS} input", "trial<3")
    _, data = download(page, page.locator(TRIALS).get_by_role("button", name="Save these rows"))
    saved = pd.read_csv(io.BytesIO(data))
    assert saved.Trial.tolist() == [0, 1, 2] and "'=SUM(A1)" in saved


@pytest.mark.parametrize(("media", "width"), [("print", A4), ("screen", PHONE)])
def test_the_columns_that_name_a_design_stay_in_view(visit, made_up, media, width):
    page = visit(made_up["report"], width)
    page.emulate_media(media=media)
    for table in (TRIALS, "#table-ranking", "#table-pareto"):
        cells = page.locator(f"{table} tbody tr").first.locator("td")
        ends = cells.evaluate_all("cells => cells.map((x) => x.getBoundingClientRect().right)")
        assert len(ends) > 8 and max(ends) <= width


def test_long_values_that_differ_in_the_middle_get_labels_that_differ(visit, made_up):
    source = visit(made_up["report"]).get_attribute("#figure-effects img", "src")
    labels = re.findall(r">([^<]*…[^<]*)</text>", base64.b64decode(source.split(",")[1]).decode())
    assert len(set(labels)) == 2 and all(
        "…" in each and re.search("[rg]elu", each) for each in labels
    )


@pytest.mark.parametrize(
    "options", [{"color_scheme": "dark"}, {"forced_colors": "active", "color_scheme": "dark"}, {}]
)
def test_charts_can_be_read_in_the_dark(visit, made_up, options):
    page = visit(made_up["report"], **options or {"color_scheme": "null"})
    if not options:  # the browser's own forced dark mode
        page.context.new_cdp_session(page).send(
            "Emulation.setAutoDarkModeOverride", {"enabled": True}
        )
    page.locator(f"{TRIALS} tbody button").first.click()
    assert np.median(pixels(page.locator("h1"))) < 60
    for target in (".charts svg text >> nth=0", "#figure-effects img"):
        shades = pixels(page.locator(target)).mean(2)
        assert shades.max() - shades.min() > 120
        assert np.median(shades) < 60 or options != {"color_scheme": "dark"}


def test_each_kind_of_result_and_of_cost_has_a_label_of_its_own(visit, swept):
    page = visit(swept.folder / swept.summary["report"])
    headings = {
        table: [
            each
            for each in page.locator(f"#table-{table} th").all_text_contents()
            if "Node-hours" in each
        ]
        for table in ("ranking", "pareto", "trials", "phases")
    }
    assert len({*itertools.chain(*headings.values())}) == 4
    assert "Node-hours" not in page.locator("th").all_text_contents()
    assert "fresh" not in page.inner_text("#section-1, #table-ranking, #table-by-side").lower()
    assert page.inner_text(".key-figures strong >> nth=1") in page.inner_text(
        ".statements >> nth=0"
    )


def test_an_import_of_part_of_a_space_says_how_much_was_tried(visit, tmp_path):
    axes = {"a": range(3), "b": range(4), "c": range(5)}
    frame = runs(lambda *_: 0.5, axes=axes, seeds=5).query("(a + c) % 4 == b").assign(node_hours=4)
    page = visit(explore.report(db=imported(tmp_path, frame), out=tmp_path)["report"])
    assert "15 of its 60 designs, with 75 runs" in page.inner_text("header")
    text = page.inner_text("main")
    assert "15 of its 60 designs were tried. All its 300 runs would cost 1,200 node-hours" in text
    assert "1,200 to 1,200" not in text


def test_a_page_holds_only_the_strongest_of_very_many_trials(visit, tmp_path):
    frame = runs(learner, seeds=300)
    report = Path(explore.report(db=imported(tmp_path, frame), out=tmp_path)["report"])
    page = visit(report)
    assert "The strongest 2,000 of 5,400" in page.inner_text(f"{TRIALS} summary")
    assert report.stat().st_size < 2e6
    assert len(pd.read_csv(report.parent / "tables" / "trials.csv")) == len(frame)


def test_a_comparison_lists_the_real_differences_and_no_other(visit, load, tmp_path):
    db, quiet = tmp_path / "s.db", {"rating": 0, "report": False, "quiet": True, "workers": 1}
    changes = {"board": ["hybrid", "simple"], "filters": [2, 4], "budget": {"iterations": 1}}
    for name, overrides in [
        ("one", {"board": ["simple", "hybrid"], "budget": "0.1s"}),
        ("two", changes),
    ]:
        explore.run(
            load(TINY_SPACE, overrides | {"name": name}), db=db, out=tmp_path, max_trials=1, **quiet
        )
    page = visit(explore.report(db=db, out=tmp_path, compare=["one", "two"])["report"])
    listed = column(page, "", "#table-differences")
    assert sorted(listed) == ["budget.iterations", "budget.time", "filters"]
    assert "different budgets" in page.inner_text("#section-1")


def test_a_comparison_of_imports_doubts_their_costs_and_names_its_points(visit, tmp_path):
    for name in ("one", "two"):
        db = imported(tmp_path, runs(learner, seed=len(name + name.strip("two"))), name)
    found = explore.report(db=db, out=tmp_path, compare=["one", "two"])
    page = visit(found["report"])
    assert "costs may not compare" in page.inner_text("#section-1")
    assert len(column(page, "Design", "#table-pareto")) == len(found["pareto"])
    x, y, text, _ = page.locator("#figure-pareto").evaluate(
        "figure => JSON.parse(figure.querySelector('script').text).points[0]"
    )
    box = page.locator("#figure-pareto img").bounding_box()
    page.hover("#figure-pareto img", position={"x": x * box["width"], "y": y * box["height"]})
    assert page.inner_text("#figure-pareto .tip") == text and text.startswith("one: board=")


def test_the_main_paths_work_in_firefox(firefox, made_up):
    def find(selector):
        return firefox.find_element("css selector", selector)

    firefox.navigate(Path(made_up["report"]).as_uri())
    find(f"{TRIALS} input").send_keys("depth=4,6 win rate>60%")
    count = len(made_up["trials"].query("depth in (4, 6) and win_rate > 0.6"))
    assert find(f"{TRIALS} output").text.startswith(f"{count} of")
    find(f"{TRIALS} tbody button").click()
    assert "Win rate" in find(".charts svg").get_attribute("aria-label")
    firefox.execute_script("arguments[0].scrollIntoView()", [find("#figure-pareto")])
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(0, 0, origin=find("#figure-pareto .cheapest")).perform()
    assert "board=" in find("#figure-pareto .tip").text
