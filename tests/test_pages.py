"""The pages, in a real browser with no network."""

import re
import shutil
from base64 import b64decode
from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest
from boxed_room import NAMES, predicted_room
from PIL import Image

from o3d_picasso import Result, write_scan
from o3d_picasso.cli import main
from o3d_picasso.io.palette import class_colors
from o3d_picasso.vis import page as scan_page

playwright = pytest.importorskip("playwright.sync_api")
HOSTILE = "</script><img src=x onerror=\"document.title='run'\">"
SCAN = predicted_room(names=(*NAMES[:4], HOSTILE))


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium: apt-get install chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=["--enable-unsafe-swiftshader"])


@pytest.fixture
def page(browser, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, faults = browser.new_page(offline=True, viewport={"width": 800, "height": 500}), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on(
        "request", lambda each: each.url.startswith(("file", "data")) or faults.append(each.url)
    )
    yield page
    assert not faults and page.title() != "run"
    page.close()


def table_pixels(page):
    """Where the view has the tables' green, however it is lit."""
    pixels = np.asarray(Image.open(BytesIO(page.screenshot())).convert("RGB"))[:, :480] + 1.0
    green = class_colors(["table"])[0]
    return np.argwhere(
        np.abs(pixels / pixels.sum(2)[..., None] - green / green.sum()).max(2) < 0.03
    )


def test_objects_are_hidden_and_picked(page, tmp_path):
    write_scan("a.ply", SCAN)
    assert main(["export", "a.ply", "-o", "a.html"]) == 0
    page.goto((tmp_path / "a.html").as_uri())
    page.wait_for_selector("body[data-ready]")
    both = len(table_pixels(page))
    page.get_by_text("2 objects").click()
    page.get_by_label("Show table 2").uncheck()
    spots = table_pixels(page)
    assert 100 < len(spots) < 0.95 * both
    y, x = np.median(spots, 0)
    page.mouse.move(x, y, steps=2)
    page.wait_for_selector("#view[title='table 0']")
    page.mouse.click(x, y)
    assert page.inner_text("#picked") == "table 0\n1.60 × 0.80 × 0.75 m\nConfidence 90%"
    assert HOSTILE in page.inner_text("#list")


def test_a_notebook_shows_a_thinned_cloud(page, monkeypatch):
    monkeypatch.setattr(scan_page, "MOST_VERTICES", 2000)
    cloud = replace(SCAN, faces=None, instances=None)
    page.set_content(Result(SCAN.class_names, SCAN.labels, scan=cloud)._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("body[data-ready]").wait_for()
    count = re.search(r"thinned to ([\d,]+)", frame.locator("small").inner_text())[1]
    assert 500 < int(count.replace(",", "")) <= 2000 and len(table_pixels(page)) > 50


def test_the_reports_plan_leads_to_each_objects_row(page, tmp_path):
    pytest.importorskip("open3d")
    write_scan("a.ply", SCAN)
    assert main(["report", "a.ply", "-o", "a.html"]) == 0
    page.goto((tmp_path / "a.html").as_uri())
    plan = Image.open(BytesIO(b64decode(page.get_attribute("image", "href").partition(",")[2])))
    corners = page.get_attribute("a[href='#object-0'] polygon", "points").replace(",", " ").split()
    corners = np.array(corners, float).reshape(4, 2)
    red, green, blue = plan.getpixel(tuple((corners[0] + corners.mean(0)) / 2))
    assert green > 2 * max(red, blue)
    page.click("a[href='#object-1'] polygon")
    assert page.inner_text("tr:target").split("\t")[:3] == ["1", HOSTILE, "0.70"]
