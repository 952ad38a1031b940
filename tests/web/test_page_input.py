"""In Chromium, the Label view saves what was meant: real events, focus and typing."""

import re

import pandas as pd
from playwright.sync_api import expect
from tabs import Tab, control, shifted

from servers import give

CLASSES = "high,low,transfer,pending transfer,faulty product"


def test_repeats_and_keys_typed_during_a_save(opened, table):
    with opened("rows.csv", classes=CLASSES) as tab:
        meant = {tab.row: "high"}
        tab.click("high", times=2)
        assert tab.labels() == meant
        meant[tab.answer(*"low", "Enter", "Enter")] = "low"
        tab.says(".note", "too quickly")
        assert tab.labels() == meant

        meant[tab.answer(*"low\npending transfer")] = "low"
        expect(tab.box).to_have_value("pending transfer")
        meant[tab.answer("Enter")] = "pending transfer"
        meant[tab.answer(*"product\n")] = "faulty product"

        row = tab.row
        tab.keys(*"2fa problem")
        assert (tab.labels(), tab.row, tab.box.input_value()) == (meant, row, "2fa problem")
        tab.keys("Escape", shifted("#", "Digit3"), *"urgent\n")
        meant[tab.answer("Enter")] = "#urgent"
        assert tab.labels() == meant


def test_other_keyboards_a_click_on_why_the_list_of_keys_and_a_reload(opened, table):
    with opened("rows.csv", classes="high,low,請求") as tab:
        give(tab.server, dict(enumerate(table[0][:20])))
        before = tab.labels()
        first = tab.answer({"key": "é", "text": "é", "code": "Digit2"})
        assert tab.saved(first) == "low"

        tab.keys("/")
        tab.compose("請求")
        tab.keys({"key": "Enter", "windowsVirtualKeyCode": 229})  # As Safari sends it.
        assert (len(tab.labels()), tab.box.input_value()) == (len(before) + 1, "請求")
        second = tab.answer("Enter")
        assert tab.saved(second) == "請求"

        tab.page.reload()
        tab.answer(control("я"))
        assert (tab.row, tab.saved(second)) == (second, None)
        tab.answer("ArrowLeft")
        assert tab.row == first
        tab.keys(control("Z"))
        assert tab.labels() == before

        while not tab.page.locator(".guess").count():
            tab.answer("1")
            tab.read()
        before = tab.labels()
        tab.click("Keys")
        tab.says("dialog", "Undo the last label")
        tab.keys("1", "Enter", "Enter")
        assert tab.labels() == before
        tab.click("Why?")
        guess = tab.page.locator(".guess .name").inner_text()
        assert tab.saved(tab.answer("Enter")) == guess


def test_several_labels_are_chosen_in_the_page_and_changed_ticks_are_not_dropped(opened, table):
    with opened("rows.csv", classes="red,green,blue") as tab:
        tab.click("Several labels")
        tab.keys("1", "2", "3", "2", *"\n")
        tab.says("#tally", "1 of 120")
        assert list(tab.labels().values()) == [["blue", "red"]]
        expect(tab.page.locator(".kinds")).to_be_hidden()

        row = tab.row
        for name in tab.page.locator('.choice[aria-pressed="true"] .name').all_inner_texts():
            tab.click(name)
        tab.click("green")
        tab.keys(*"green\n", "ArrowRight")
        tab.says(".note", "not saved")
        tab.go("Progress")
        tab.go("Label")
        tab.click("Save 1 label")
        assert tab.labels()[row] == ["green"]


def test_a_number_is_typed_and_judged_by_the_tolerance_in_every_tab(opened, table):
    with opened("rows.csv") as tab:
        tab.click("A number")
        row = tab.row
        for text, cause in [("1,200", "could be 1.2 or 1200"), ("approx 300", "not a number")]:
            tab.keys(*text, "Enter")
            tab.says("#alerts", cause)
        assert (tab.answer(*"12,5\n"), tab.saved(row)) == (row, 12.5)
        give(tab.server, {other: table[1][other] for other in range(11) if other != row})
        tab.page.reload()
        tab.says(".picker", re.compile(r"The guess is [\d.]+, likely"))

        other = Tab(tab.page.context, tab.server)
        other.go("Progress")
        tab.go("Progress")
        tab.page.get_by_role("button", name="80%").click()
        expect(other.page.get_by_role("button", pressed=True)).to_contain_text("80%")
        for text, figure in [("1000", "99% right to within 1,000"), ("0", "right to within 0")]:
            other.page.get_by_label("Tolerance").fill(text)
            other.page.keyboard.press("Enter")
            tab.says("footer", figure)
        tab.says(".figures", "for a goal of 80%")


def test_levels_that_are_numbers_are_saved_as_typed(opened, table):
    with opened("rows.csv", task="ordinal") as tab:
        meant = {tab.answer(*"4\n"): "4"}
        for level in "2513":
            tab.keys(level, "Enter")
            meant[tab.answer("Enter")] = level
        for text, note in [("3.5", "no “3.5” yet"), ("banana", "levels are numbers")]:
            tab.keys(*text)
            tab.keys("Enter")
            tab.says(".note", note)
            tab.keys("Escape")
        expect(tab.page.locator(".choice .name")).to_have_text(list("12345"))
        tab.go("Export")
        found = pd.read_csv(tab.download("Only my labels"), dtype=str).label.dropna()
        assert found.to_dict() == meant


def test_levels_in_words_are_placed_and_moved(opened, table):
    with opened("rows.csv") as tab:
        tab.click("A rating")
        tab.answer(*"good\n")
        row = tab.row
        tab.keys(*"bad\n")
        tab.click("Lowest, below “good”")
        assert tab.labels()[row] == "bad"
        tab.go("Classes")
        tab.page.get_by_label("New level").fill("fair")
        tab.page.get_by_label("Its place").select_option("Highest, above “good”")
        tab.click("Add")
        tab.click("Lower fair", times=2)
        expect(tab.page.locator("tbody th bdi")).to_have_text(["bad", "fair", "good"])
        assert list(tab.server.job.store.classes) == ["bad", "fair", "good"]


def test_a_server_that_hangs_is_reported_and_the_label_is_then_saved(opened, table):
    with opened("rows.csv", classes=CLASSES) as tab:
        row = tab.row
        tab.read()
        with tab.server.job.lock:
            tab.page.keyboard.press("1")
            tab.says("#alerts", "slow to answer")
            tab.page.keyboard.press("2")
        expect(tab.page.locator("#alerts")).to_be_empty()
        assert tab.labels() == {row: "high"}
