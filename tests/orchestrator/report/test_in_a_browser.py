import shutil

import numpy as np
import pytest
from sklearn.manifold import trustworthiness

from dabench.orchestrator.report.page import render
from support.made_up import MadeUpGrid

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

ATTACK = "</script></template><b id='injected'>=1+1 a_b&c"


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if not program:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a grid's report offline. A script's error or a request fails the test."""
    page = browser.new_page(offline=True)
    problems, file = [], tmp_path / "report.html"
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("request", lambda sent: sent.url == file.as_uri() or problems.append(sent.url))

    def open_report(grid):
        file.write_text(render(grid.tables(), published=True), encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield open_report
    page.close()
    assert problems == []


@pytest.fixture
def small(tmp_path):
    grid = MadeUpGrid(tmp_path, images=100)
    grid.row("source_only", [[50, 55], [52, 51], [54, 50]], features=16)
    grid.row("sa", ["failed"] * 3)
    grid.row("dann", [[9, 20], [7, 20], [8, 20]], features=16)
    return grid.row("dsn", [[80, 85], [81, 82], [85, 80]], features=16, pictures=True)


def test_a_small_report_shows_gains_curves_features_pictures_and_provenance(show, small):
    page = show(small)
    expect(page.locator(".board tbody tr").last).to_contain_text("82.0")
    expect(page.locator(".gains tbody tr").last).to_contain_text("+30.0")
    expect(page.locator("#rules")).to_contain_text("source_val")
    expect(page.locator("#published")).to_contain_text("77.1")

    gain = page.locator(".gains tbody tr").last
    zero, bar = (gain.locator(part).bounding_box() for part in (".zero", ".seeds"))
    assert zero["x"] < bar["x"] < gain.locator("circle").bounding_box()["x"]

    stage = page.locator("#stage")
    expect(stage.locator(".chart").first.locator("polyline")).to_have_count(6)
    expect(stage.locator(".map circle")).to_have_count(400, timeout=60_000)
    expect(stage).to_contain_text("Before: source_only")
    expect(stage).to_contain_text(small.entries[-1].trial_id)
    assert stage.get_by_alt_text("reconstruction").evaluate("image => image.naturalWidth") == 128
    rows = [
        row.locator("td").all_inner_texts() for row in stage.locator(".confusion tbody tr").all()
    ]
    assert np.mean([int(row[index]) for index, row in enumerate(rows)]) == pytest.approx(82, abs=1)


def test_the_keyboard_alone_sorts_a_table_and_opens_a_score(show, small):
    page = show(small)
    names = page.locator(".board tbody th")
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator(":focus").inner_text() == "mnist:usps":
            break
    page.keyboard.press("Enter")
    expect(names).to_have_text(["dsn", "source_only", "dann", "sa"])
    page.keyboard.press("Space")
    expect(names).to_have_text(["dann", "source_only", "dsn", "sa"])
    for key in "Tab", "ArrowDown", "ArrowDown", "Enter":
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_have_text("Close-up")
    expect(page.locator("#stage")).to_contain_text("it failed")
    for key in "Tab", "ArrowDown":
        page.keyboard.press(key)
    expect(page.locator("#stage")).to_contain_text("After: dann")


def test_names_stay_text(show, tmp_path):
    grid = MadeUpGrid(tmp_path, classes=[ATTACK, "dog"], images=20)
    grid.row(ATTACK, [50, 60], variant=ATTACK, features=4, note=ATTACK)
    page = show(grid)
    expect(page.locator(".board tbody th")).to_have_text(f"{ATTACK} ({ATTACK})")
    expect(page.locator(".confusion tbody th").first).to_have_text(ATTACK)
    expect(page.locator("#injected")).to_have_count(0)


def test_ten_methods_by_twenty_tasks_fit_a_narrow_screen_and_each_score_opens(show, tmp_path):
    grid = MadeUpGrid(tmp_path, classes=[f"class {index}" for index in range(31)], images=62)
    for task in range(20):
        for index, method in enumerate(["source_only", *(f"method{n}" for n in range(9))]):
            grid.row(method, [40 + task + index, 44 + task + index], f"own/a:b{task}")
    page = show(grid)
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator(".board tbody button")).to_have_count(210)
    page.locator(".board tbody button").last.click()
    expect(page.locator("#task :checked")).to_have_text("own/a:b19")
    expect(page.locator("#stage")).to_contain_text(grid.entries[-1].trial_id)
    assert page.locator(".heat").evaluate("image => image.naturalWidth") == 31
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_pages_tsne_keeps_neighbours_together(show, tmp_path):
    page = show(MadeUpGrid(tmp_path).row("dann", [50]))
    random = np.random.default_rng(0)
    points = (
        random.normal(0, 25, (10, 20)).repeat(20, 0) + random.normal(0, 10, (200, 20))
    ).round()
    flat = page.evaluate("points => [...[...tsne(points, 200)].at(-1)]", points.ravel().tolist())
    assert trustworthiness(points, points[:, :2]) < 0.9  # where it starts
    assert trustworthiness(points, np.reshape(flat, (200, 2))) > 0.98
