"""The reports, as headless Chromium shows them."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

MARKUP = """</td></style><script>alert(1)</script><img src=x onerror=alert(2)>&amp;'"""
FIELD, FILE, KEY = f"v{MARKUP}".replace("=", " "), "<img src=x onerror=alert(3)>.csv", f"\u202e{MARKUP}"
SIDES = f"{shlex.quote(FILE)} b.csv --key k"
COMMANDS = {
    "join": (f"join {SIDES} --time t --within 1m --cardinality one-to-one --compare {shlex.quote(FIELD)}", 0),
    "diff": (f"diff {SIDES} --ignore t --all", 1),
    "first-proof": (f"diff {SIDES} --ignore t", 1),
    "profile": (f"profile {SIDES} --time t --id {shlex.quote(FIELD)}", 0),
}

# The colour of each piece of text, and that of what is behind it.
COLOURS = """() => [...document.querySelectorAll('body *')]
    .filter(node => node.tagName != 'title' && [...node.childNodes].some(child => child.nodeType == 3))
    .map(node => {
        let behind = node;
        while (getComputedStyle(behind).backgroundColor.startsWith('rgba')) behind = behind.parentElement;
        const style = getComputedStyle(node);
        return [node.tagName == 'text' ? style.fill : style.color, getComputedStyle(behind).backgroundColor];
    })"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert chromium, "these tests need Chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(params=COMMANDS)
def report(request, abreast):
    for name, delay, value in ((FILE, 0, MARKUP), ("b.csv", 7, "plain")):
        rows = [[KEY, 5 + delay, value], [f"only {name}", 9 + delay, value], ["bad", MARKUP, "same"]]
        rows += [[f"K{nth}", 10 * nth + delay * (nth % 9), "same"] for nth in range(1, 200)]
        rows += [[KEY, 3_000 + delay, "same"]]
        with open(name, "w", newline="") as file:
            csv.writer(file).writerows([["k", "t", FIELD], *rows])
    command, status = COMMANDS[request.param]
    abreast(f"{command} --report report.html", status)
    return Path("report.html").resolve().as_uri()


def luminance(colour):
    parts = [int(part) / 255 for part in re.findall(r"\d+", colour)[:3]]
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def test_data_stays_text_and_nothing_is_fetched(browser, report, request):
    page, events = browser.new_page(), []
    page.on("request", lambda each: events.append(each.url))
    page.on("console", lambda message: events.append(message.text))
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.goto(report)
    assert events == [report]
    assert page.locator("script, img, link, iframe, a, [onerror]").count() == 0
    text = page.inner_text("body")
    assert FILE in text and FIELD in text and "\\u202e" + MARKUP[:30] in text and "\u202e" not in text
    if "profile" not in request.node.name:
        assert page.locator("mark").all_inner_texts() == [MARKUP, "plain"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_legible_on_any_screen(browser, report, scheme):
    page = browser.new_page(color_scheme=scheme)
    page.goto(report)
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert (luminance(background) > 0.5) == (scheme == "light")
    for pair in {tuple(pair) for pair in page.evaluate(COLOURS)}:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair
    for width in (1280, 380):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert all(chart.bounding_box()["width"] > 250 for chart in page.locator("svg").all())
    assert page.locator("svg").count() > 0
