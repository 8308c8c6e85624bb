"""The page of `lissom profile --html`, in Chromium."""

import dataclasses
import os
import shutil
from pathlib import Path

import onnx
import pytest

from lissom import workbench
from lissom.workbench.profiling.data import Scaling
from lissom.workbench.profiling.page import render_page
from support import model, random

pytestmark = pytest.mark.workbench

MARKUP = '</script><img src="x" onerror="document.title=1"><b>&amp;'
TEXT = """(float[64,128] x) => (float[64,16] y) {
    [wide] a = MatMul(x, w)  [relu] r = Relu(a)  [normalise] s = Softmax(r)  [narrow] y = MatMul(s, v)
}"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "install Chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic", "--disable-sync"])


@pytest.fixture
def show(browser):
    """Opens a profile's page. It must log no error, and ask for no other file."""
    problems = []
    context = browser.new_context(viewport={"width": 1300, "height": 1200}, offline=True)

    def open_page(profile):
        (path := Path("page.html").absolute()).write_bytes(render_page(profile))
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", problems.append)
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert not problems


@pytest.fixture
def profile():
    """A real one, with times of 3, 1 and 2 ms in place of those measured."""
    graph = model(TEXT, w=random(128, 256), v=random(256, 16))
    graph.graph.node[2].name = MARKUP
    onnx.save(graph, "m.onnx")
    real = workbench.profile("m.onnx", runs=1, threads=1)
    steps = [
        dataclasses.replace(step, seconds=ms / 1e3) for step, ms in zip(real.steps, (3, 1, 2), strict=True)
    ]
    return dataclasses.replace(real, model=MARKUP, steps=steps)


def order(page):
    return [int(text) for text in page.locator("#steps td:first-child").all_inner_texts()]


def widths(page):
    return [mark.bounding_box()["width"] for mark in page.locator("#timeline .span").all()]


def test_table_sorts(show, profile):
    page = show(profile)
    assert order(page) == [0, 2, 1]
    for title, expected in (("Time", [1, 2, 0]), ("#", [0, 1, 2]), ("Operator", [0, 2, 1])):
        page.locator("#steps th button", has_text=title).click()
        assert order(page) == expected
    page.keyboard.press("Enter")
    assert order(page) == [1, 2, 0]


def test_filters_reach_every_view(show, profile):
    page = show(profile)
    page.fill("#filter", "RELU")
    assert order(page) == [0] and "3 ms (50%)" in page.inner_text("#count")
    assert page.locator("#timeline .faded").count() == 2 and page.locator("#roofline .faded").count() == 1
    page.fill("#filter", "")
    page.locator("#operators tr", has_text="Softmax").click()
    assert order(page) == [1]


def test_timeline_is_to_scale_and_zooms(show, profile):
    page = show(profile)
    first, second, third = widths(page)
    assert (first / second, third / second) == pytest.approx((3, 2), rel=0.02)
    box = page.locator("#timeline .span").nth(1).bounding_box()
    page.mouse.move(box["x"] + 5, box["y"] + 9)
    page.mouse.down()
    page.mouse.move(box["x"] + 60, box["y"] + 9)
    page.mouse.up()
    assert len(widths(page)) == 1
    page.click("#unzoom")
    page.locator("#timeline .mark").first.click()
    assert page.locator("#steps .chosen li").all_inner_texts() == ["wide MatMul", "relu Relu"]


def test_roofline_places_steps_by_intensity_and_speed(show, profile):
    page = show(profile)
    wide, narrow = (page.locator(f'#roofline [data-step="{index}"]') for index in (0, 2))
    a, b = ([float(mark.get_attribute(name)) for name in ("cx", "cy")] for mark in (wide, narrow))
    assert a[0] > b[0] and a[1] < b[1]
    wide.hover()
    assert "1.4 GFLOP/s" in page.inner_text("#tip")  # 2 * 64 * 128 * 256 in 3 ms


def test_summary_gives_the_scaling(show, profile):
    page = show(dataclasses.replace(profile, scaling=Scaling(0.25, 4, 1)))
    assert "Serial share 25% fewest tasks: 4, in step 1" in " ".join(page.inner_text("#figures").split())


def test_names_stay_text(show, profile):
    page = show(profile)
    page.locator("#timeline .mark").nth(1).hover()
    assert all(MARKUP in page.inner_text(part) for part in ("h1", "#steps", "#tip"))
    assert page.title().startswith(MARKUP) and page.locator("img").count() == 0


def test_fits_a_phone(show, profile):
    page = show(profile)
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


@pytest.mark.parametrize("count", [0, 3000])
def test_no_steps_and_many(show, profile, count):
    page = show(
        dataclasses.replace(
            profile, steps=[dataclasses.replace(profile.steps[0], index=i) for i in range(count)]
        )
    )
    assert len(order(page)) == min(count, 100) and "NaN" not in page.inner_text("body")
    if count:
        page.click("#more")
        assert page.locator("#steps tbody tr").count() == count
