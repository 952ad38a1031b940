"""In Chromium, Review shows pictures as a grid, and saves labels only for those that it showed."""

from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from support import drawing

LONG_NAME = "<b>square</b>" + "e" * 100
CLASSES = ["round", LONG_NAME]


@pytest.fixture
def pictures(opened):
    """Open a table of 13 paths. The first four have labels, and the last names no file."""
    Path("shapes").mkdir()
    paths = [f"shapes/{row}.png" for row in range(13)]
    for row, path in enumerate(paths[:-1]):
        size = {4: (900, 90), 5: (90, 900)}.get(row, (64, 64))
        drawing(["ellipse", "rectangle"][row % 2], row).resize(size).save(path)
    pd.DataFrame({"path": paths, "label": CLASSES * 2 + [""] * 9}).to_csv("rows.csv", index=False)
    with opened("rows.csv") as tab:
        yield tab


def tile(tab, row):
    """Locate the tile that shows this row."""
    return tab.page.locator(f'.tile[data-row="{row}"]')


def test_the_keyboard_alone_ticks_and_corrects_at_a_phone_s_width(pictures):
    tab = pictures
    tab.page.set_viewport_size({"width": 390, "height": 700})
    tab.go("Review")
    tab.says('.tile[data-row="1"]', f"{LONG_NAME}Labelled")
    tab.says('.tile[data-row="12"]', "No picture")
    tab.read()
    assert tab.page.locator("main").evaluate("node => node.scrollWidth <= node.clientWidth")
    boxes = [picture.bounding_box() for picture in tab.page.locator(".picture").all()]
    assert {round(box["height"] / box["width"], 1) for box in boxes} == {1}

    # The first arrow enters the grid, which has three columns.
    tab.keys("ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight")
    tab.page.keyboard.press("Space")
    expect(tile(tab, 7).get_by_role("checkbox")).to_be_checked()
    tab.keys("ArrowDown", "Enter", "Enter")
    expect(tab.page.get_by_role("dialog", name="Row 11").get_by_role("img")).to_be_visible()
    tab.keys(*"<b\n")
    expect(tile(tab, 10).get_by_role("checkbox")).to_be_focused()
    assert tab.saved(10) == LONG_NAME

    shown = tile(tab, 7).locator(".value").text_content()
    tab.click("Confirm 1 row")
    assert tab.labels()[7] == shown
    tab.click("Undo 1 change")
    assert 7 not in tab.labels()


def test_a_class_is_confirmed_without_the_picture_that_did_not_load(pictures):
    tab = pictures
    tab.page.route("**/images/6?*", lambda route: route.abort())
    tab.go("Review")
    tab.says('.tile[data-row="6"]', "Did not load")
    name = tile(tab, 6).locator(".value").text_content()
    tab.page.get_by_label("Show").select_option("predicted")
    tab.page.get_by_role("combobox", name="Class").select_option(name)
    tab.read()
    assert set(tab.page.locator(".tile .value").all_text_contents()) == {name}
    rows = {int(shown.get_attribute("data-row")) for shown in tab.page.locator(".tile").all()}

    before = tab.labels()
    tab.page.get_by_text("Select all").dblclick()
    tab.says("#alerts", "Row 7 was not ticked")
    tab.click("Confirm")
    assert tab.labels() == before | dict.fromkeys(rows - {6}, name)
