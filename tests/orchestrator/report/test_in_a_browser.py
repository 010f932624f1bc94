import re
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from sklearn.manifold import trustworthiness

from dabench.orchestrator.report.page import render
from support.made_up import MadeUpGrid

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

ATTACK = "</script></template><b id='injected'>=1+1 a_b&c"
QUIET = [  # so that the browser itself asks nothing of the network
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]
NAMES = ".board tbody th[scope=row]"
# The lowest contrast of any text on a shaded cell, as WCAG defines it.
LOWEST_CONTRAST = """() => {
  const paint = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (colour) => {
    paint.fillStyle = colour;
    paint.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((byte) => byte / 255)
      .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const texts = document.querySelectorAll(".figure :is(span, small), .confusion tbody td");
  return Math.min(...[...texts].map((text) => {
    const ink = luminance(getComputedStyle(text).color);
    const shade = luminance(getComputedStyle(text.closest("td")).backgroundColor);
    return Math.max(ink / shade, shade / ink);
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if not program:
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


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


@pytest.fixture
def tasks(tmp_path):
    """Makes a grid with this many tasks, in which no two means are equal."""

    def made(count):
        grid = MadeUpGrid(tmp_path)
        for task in range(count):
            name, variant = f"own/a:b{task}", "reconstruction=mse, similarity=mmd, decoder_width=32"
            grid.row("source_only", [20 + task, 21 + task], name)
            grid.row("dann", [40 + 2 * task, 42 + 2 * task], name)
            grid.row("dsn", [70 + 2 * task, 73 + 2 * task], name, variant=variant)
        return grid

    return made


def test_a_small_report_shows_gains_curves_features_pictures_and_provenance(show, small):
    page = show(small)
    expect(page.locator("#summary")).to_contain_text(
        "dsn leads with 82.0, 30.0 ahead of source_only"
    )
    expect(page.locator(".board .group")).to_contain_text(
        ["sees the sources only", "unlabelled target"]
    )
    expect(page.locator(".gains .group")).to_contain_text(["sources only", "unlabelled target"])
    expect(page.locator(".board tbody tr").last).to_contain_text("82.0")
    expect(page.locator(".gains tbody tr").last).to_contain_text("+30.0")
    expect(page.locator("#rules")).to_contain_text("source_val")
    expect(page.locator("#published")).to_contain_text("77.1")

    gain = page.locator(".gains tbody tr").last
    zero, bar = (gain.locator(part).bounding_box() for part in (".zero", ".seeds"))
    assert zero["x"] < bar["x"] < gain.locator("circle").bounding_box()["x"]

    stage = page.locator("#stage")
    expect(stage.locator(".overview")).to_contain_text("82.0")
    expect(stage.locator(".legend").first.locator("li")).to_have_text(
        ["seed 0", "seed 1", "seed 2"]
    )
    lines = stage.locator(".chart").first.locator("polyline")
    styles = "lines => lines.map(getComputedStyle).map(line => line.stroke + line.strokeDasharray)"
    assert len(set(lines.evaluate_all(styles))) == 6
    expect(stage.locator(".map circle")).to_have_count(400, timeout=60_000)
    expect(stage).to_contain_text("Before: source_only")
    expect(stage).to_contain_text(re.compile(r"proxy A-distance \d\.\d\d\s±\s0\.\d\d"))
    stage.get_by_label("Colour by class").check()
    expect(stage.locator(".class-key li:visible")).to_have_text(small.classes)
    dogs = stage.locator("circle:has(title:text-is('dog')), .class-key li:has-text('dog')")
    assert len(set(dogs.evaluate_all("all => all.map(one => getComputedStyle(one).color)"))) == 1
    expect(stage.locator(".pictures")).to_contain_text("rebuilt from the code that the classifier")
    expect(stage).to_contain_text(small.entries[-1].trial_id)
    assert stage.get_by_alt_text("shared only").evaluate("image => image.naturalWidth") == 128
    rows = [
        row.locator("td").all_inner_texts() for row in stage.locator(".confusion tbody tr").all()
    ]
    assert np.mean([int(row[index]) for index, row in enumerate(rows)]) == pytest.approx(82, abs=1)


def test_the_first_close_up_is_the_winners(show, tmp_path):
    grid = MadeUpGrid(tmp_path).row("source_only", [50]).row("swad", [55], setting="dg")
    expect(show(grid.row("dann", [70])).locator(".overview h3")).to_contain_text("dann")


def test_a_print_does_not_wait_for_the_feature_maps(show, small):
    count_at_once = """() => {
      go({ score: "dann on digits/mnist:usps" });
      dispatchEvent(new Event("beforeprint"));
      return document.querySelectorAll(".map circle").length;
    }"""
    assert show(small).evaluate(count_at_once) == 400


def test_a_swept_row_keeps_its_label_in_the_plot(show, tmp_path):
    grid = MadeUpGrid(tmp_path)
    for rate in 0.1, 0.2:
        grid.row("mcc", [50], variant=f"dropout=0, lr={rate}", lr=rate, dropout=0)
        grid.entries[-1] = replace(
            grid.entries[-1], row_label=f"Ours (small) (lr={rate})", swept=["lr"]
        )
    page = show(grid)
    expect(page.locator("#sweeps .legend li")).to_have_text(["Ours (small)"])
    expect(page.locator(f"{NAMES} small")).to_have_text(["(lr=0.1)", "(lr=0.2)"])
    expect(page.locator("#leaderboard")).to_contain_text("Labels: Ours (small) is mcc (dropout=0).")


def test_the_keyboard_alone_sorts_a_table_and_opens_a_score(show, small):
    page = show(small)
    names = page.locator(NAMES)
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator(":focus").inner_text() == "mnist:usps":
            break
    page.keyboard.press("Enter")
    expect(names).to_have_text(["source_only", "dsn", "dann", "sa"])
    page.keyboard.press("Space")
    expect(names).to_have_text(["source_only", "dann", "dsn", "sa"])
    for key in "Tab", "ArrowDown", "ArrowDown", "ArrowDown", "Enter":
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_have_text("Close-up")
    expect(page.locator("#stage")).to_contain_text("it failed")
    for key in "Tab", "ArrowDown":
        page.keyboard.press(key)
    expect(page.locator("#stage")).to_contain_text("After: dann")
    page.keyboard.press("Escape")
    expect(page.locator(":focus")).to_have_attribute("data-score", "dann on digits/mnist:usps")


def test_back_forward_and_reload_show_the_choice_in_the_address(show, tasks):
    page = show(tasks(2))

    def shows(method, task):
        expect(page.locator(".overview h3")).to_have_text(f"{method} on own/a:{task}")
        expect(page.locator("#row")).to_have_value(f"{method} on own/a:{task}")
        expect(page.locator("#gains h3:visible")).to_have_text(f"own/a:{task}")
        expect(page.locator("#task")).to_have_value(f"own/a:{task}")

    page.locator("button[data-score='dann on own/a:b1']").click()
    page.locator("button[data-score='source_only on own/a:b0']").click()
    page.go_back()
    shows("dann", "b1")
    page.go_back()
    expect(page.locator("#gains h3:visible")).to_have_text("own/average")
    page.go_forward()
    shows("dann", "b1")
    page.get_by_role("link", name="Gains").click()
    page.reload()
    shows("dann", "b1")
    page.goto(page.url.partition("#")[0] + "#score=gone&task=gone")
    expect(page.locator(".overview h3")).to_have_text(page.locator("#row").input_value())


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs pdftotext")
@pytest.mark.parametrize("count", [6, 9])  # the leaderboard fits across the page, or it is stacked
def test_a_print_on_a4_has_every_score_gain_and_interval(show, tasks, tmp_path, count):
    grid = tasks(count)
    page = show(grid)
    page.pdf(path=tmp_path / "report.pdf", format="A4")
    command = ["pdftotext", "-raw", tmp_path / "report.pdf", "-"]
    text = " ".join(subprocess.run(command, capture_output=True, text=True).stdout.split())
    board, _, gains = text.partition("Gains over source-only")
    for row in grid.tables().under().itertuples():
        assert f"{row.mean:.1f}" in board
        if row.baseline:
            assert (
                f"{row.gain:+.1f} {row.gain_seeds_low:+.1f} to {row.gain_seeds_high:+.1f}" in gains
            )
    # Chromium shrinks a page that overflows, so also check the layout at the width of A4.
    page.emulate_media(media="print", color_scheme="dark")
    page.set_viewport_size({"width": 703, "height": 1000})
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.evaluate("document.documentElement.scrollWidth") == 703
    expect(page.locator(".confusion tbody td").first).to_have_css("color", "rgb(26, 33, 48)")


@pytest.mark.parametrize("width", [390, 768, 1280])
def test_no_figure_is_cut_off_without_a_sign_at_any_width(show, tasks, width):
    page = show(tasks(6))
    page.add_style_tag(content="body { font-family: 'DejaVu Sans' }")  # a wide font
    page.set_viewport_size({"width": width, "height": 800})
    page.evaluate("dispatchEvent(new Event('resize'))")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    cut = "frames => frames.filter(frame => frame.scrollWidth > frame.clientWidth).length"
    assert page.locator(".scroll:not(.more)").evaluate_all(cut) == 0
    assert page.locator("#gains .more").count() == 0
    for row in page.locator(".board tr:has(.figure)").all():
        score = row.locator(".figure").first.bounding_box()
        assert score["x"] + score["width"] < width - 56  # beside its method, and clear of the fade


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_on_the_darkest_shading_has_a_contrast_of_4_5(show, tmp_path, scheme):
    grid = MadeUpGrid(tmp_path, images=20).row("source_only", [50, 50], taken=[10, 10])
    grid.row("dann", [100, 100], taken=[20, 20]).row("adda", [0, 0], taken=[20, 20])
    page = show(grid)
    page.emulate_media(color_scheme=scheme)
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5


def test_names_stay_text(show, tmp_path):
    grid = MadeUpGrid(tmp_path, classes=[ATTACK, "dog"], images=20)
    grid.row(ATTACK, [50, 60], variant=f"key={ATTACK}", features=4, note=ATTACK)
    page = show(grid)
    expect(page.locator(NAMES)).to_have_text(f"{ATTACK} (key={ATTACK})")
    expect(page.locator(".confusion tbody th").first).to_have_text(ATTACK)
    expect(page.locator("#injected")).to_have_count(0)


def test_forty_methods_fit_a_narrow_screen_and_each_score_opens(show, tmp_path):
    grid = MadeUpGrid(tmp_path, classes=[f"class {index}" for index in range(31)], images=62)
    for task in range(2):
        for index, method in enumerate(["source_only", *(f"method{n}" for n in range(39))]):
            grid.row(method, [40 + task + index, 44 + task + index], f"own/a:b{task}")
    page = show(grid)
    page.locator(NAMES).last.scroll_into_view_if_needed()
    expect(page.locator(".board thead th").last).to_be_in_viewport()
    page.locator(NAMES).nth(15).evaluate("row => row.scrollIntoView()")
    expect(page.locator("#leaderboard .notes")).to_be_in_viewport()  # the key to the signs
    page.set_viewport_size({"width": 390, "height": 800})
    page.locator(".gains:visible th[scope=row]").nth(20).scroll_into_view_if_needed()
    expect(page.locator(".gains:visible thead .plot")).to_be_in_viewport()  # the plots' axis
    expect(page.locator(".board tbody button")).to_have_count(120)
    page.locator(".board tbody button").last.click()
    expect(page.locator("#task :checked")).to_have_text("own/a:b1")
    expect(page.locator("#stage")).to_contain_text(grid.entries[-1].trial_id)
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_large_confusion_matrix_has_names_a_scale_and_whole_words_on_a_phone(show, tmp_path):
    classes = [f"desktop_computer{index}" for index in range(31)]
    page = show(MadeUpGrid(tmp_path, classes=classes, images=62).row("dann", [50]))
    page.set_viewport_size({"width": 390, "height": 800})
    expect(page.locator(".heat text")).to_have_text(classes * 2)
    expect(page.locator(".scale li")).to_have_text(["1%", "5%", "25%", "50%", "100%"])
    picture, last = (page.locator(f".heat {x}").nth(n) for x, n in [("image", 0), ("text", 30)])
    bottoms = [box["y"] + box["height"] for box in (picture.bounding_box(), last.bounding_box())]
    assert bottoms[0] == pytest.approx(bottoms[1], abs=3)
    lines = """cells => cells.map(cell => {
      const text = new Range();
      text.selectNodeContents(cell);
      return text.getClientRects().length;
    })"""
    assert set(page.locator(".commonest td.text").evaluate_all(lines)) == {1}
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_oracle_is_not_mentioned_where_it_would_choose_the_same(show, tmp_path):
    page = show(MadeUpGrid(tmp_path).row("dann", [[75, 70]]))
    expect(page.locator(".board")).to_contain_text("75.0")
    assert "to oracle" not in page.locator("body").inner_text().lower()


def test_steps_that_no_rule_may_choose_are_faint(show, tmp_path):
    grid = MadeUpGrid(tmp_path).row("tent", [[80, 90, 70, 75]], warm_up=2)
    page = show(grid)
    expect(page.locator(".board")).to_contain_text("5.0 to oracle")
    chart = page.locator("#stage figure").first
    solid, faint = (chart.locator(f"g{kind}") for kind in (":not(.faint, .dashed)", ".faint"))
    points = [g.locator("polyline").get_attribute("points").split() for g in (solid, faint)]
    assert points[0] == points[1][2:]
    expect(faint).to_have_css("opacity", "0.3")
    expect(chart).to_contain_text("no rule may choose")


def test_focus_stays_clear_of_the_sticky_heading_and_alt_left_is_the_browsers(show, tmp_path):
    grid = MadeUpGrid(tmp_path, images=8)
    for index in range(16):
        grid.row(f"method{index}", [50])
    page = show(grid)
    page.set_viewport_size({"width": 1280, "height": 300})
    page.locator(".board tbody button").last.focus()
    gap = """() => document.activeElement.getBoundingClientRect().top
      - document.querySelector(".board thead th").getBoundingClientRect().bottom"""
    for _ in range(15):
        page.evaluate("scrollBy(0, document.activeElement.getBoundingClientRect().top - 55)")
        page.keyboard.press("ArrowUp")
        assert page.evaluate(gap) >= -1
    is_free = """altKey => document.activeElement.dispatchEvent(new KeyboardEvent(
      "keydown", { key: "ArrowLeft", altKey, bubbles: true, cancelable: true }))"""
    assert [page.evaluate(is_free, alt) for alt in (True, False)] == [True, False]


def test_the_pages_tsne_keeps_neighbours_together(show, tmp_path):
    page = show(MadeUpGrid(tmp_path).row("dann", [50]))
    random = np.random.default_rng(0)
    points = (
        random.normal(0, 25, (10, 20)).repeat(20, 0) + random.normal(0, 10, (200, 20))
    ).round()
    flat = page.evaluate("points => [...[...tsne(points, 200)].at(-1)]", points.ravel().tolist())
    assert trustworthiness(points, points[:, :2]) < 0.9  # where it starts
    assert trustworthiness(points, np.reshape(flat, (200, 2))) > 0.98


def test_sweeps_and_searches_are_plotted_for_the_task_in_the_address(show, tmp_path):
    grid = MadeUpGrid(tmp_path)
    for task, base in ("own/a:b", 40), ("own/a:c", 60):
        for value, gain in (1.0, 0), (10.0, 9), (100.0, 3):
            scores = [base + gain, base + gain + 2]
            grid.row("mcc", scores, task, variant=f"temperature={value}", temperature=value)
        grid.row("source_only", [base - 9, base - 7], task)
    for sample, (rate, score) in enumerate([(0.3, 50), (0.1, 30), (0.2, 70)]):
        grid.row("dann", [score] * 2, "own/a:b", sample=sample, lr=rate)
    page = show(grid)
    shown = page.locator("#sweeps figure:visible")
    sweep = "Sweep of temperature, on a log scale"
    expect(page.locator("#sweeps h3:visible")).to_have_text(["own/average: accuracy (%)", sweep])
    page.select_option("#sweep", "own/a:b")
    page.reload()
    expect(shown.locator("h3")).to_have_text([sweep, "Search of lr"])

    expect(shown.first.locator(".value")).to_have_text(["1", "10", "100"])
    low, high, middle = (dot.bounding_box() for dot in shown.first.locator("circle").all())
    assert high["x"] - low["x"] == pytest.approx(middle["x"] - high["x"], abs=1)
    assert low["y"] - high["y"] == pytest.approx(3 * (low["y"] - middle["y"]), abs=1)
    baseline = shown.first.locator("path.baseline").bounding_box()
    assert baseline["y"] - low["y"] - low["height"] / 2 == pytest.approx(
        low["y"] - high["y"], abs=3
    )
    expect(shown.locator("li.baseline")).to_have_text(["source_only: 32.0"] * 2)
    # Source validation ties, so the rule chooses the first sample, and not the best score.
    ring, tick = shown.last.locator(".chosen").first, shown.last.locator(".value").last
    assert (ring.get_attribute("cx"), tick.text_content()) == (tick.get_attribute("x"), "0.3")
