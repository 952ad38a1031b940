"""In Chromium, Review keeps the person's ticks and saves the values that it shows."""

import pandas as pd
from playwright.sync_api import expect

from servers import give


def line(tab, row):
    """Locate the line of Review's table that shows this row."""
    return tab.page.locator(f'tbody tr[data-row="{row}"]')


def test_ticks_outlast_new_guesses_a_correction_and_a_conflict(opened, table):
    with opened("rows.csv", classes="high,low,other") as tab:
        give(tab.server, {row: table[0][row] for row in range(100, 120)})
        tab.go("Review")
        tab.page.get_by_label("Show").select_option("predicted")
        tab.read()
        for row in (0, 1, 2):
            line(tab, row).get_by_role("checkbox").check()
        shown = {row: line(tab, row).locator(".value").inner_text() for row in (0, 2)}
        give(tab.server, {1: "other"})
        tab.button("Show the latest guesses").wait_for()

        line(tab, 5).locator(".value").focus()
        held = {"key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13, "autoRepeat": True}
        tab.keys("Enter", "Enter", *[held] * 30)
        tab.keys(*"oth")
        tab.keys({"key": "Enter", "windowsVirtualKeyCode": 229})
        assert 5 not in tab.labels()
        tab.keys("Enter")
        expect(line(tab, 5).locator(".value")).to_have_text("other")
        expect(line(tab, 5).locator(".value")).to_be_focused()

        tab.click("Confirm 3 rows")
        tab.says("#alerts", "Row 2 was changed elsewhere")
        expect(line(tab, 1).locator(".value")).to_have_text("other")
        tab.click("Confirm 2 rows")
        labels = tab.labels()
        assert {row: labels[row] for row in (0, 2)} == shown

        tab.click("Next")
        expect(tab.page.locator("tbody tr").first).to_have_attribute("data-row", "50")


def test_a_suggestion_is_accepted(opened):
    sizes = [n * 7 % 40 + 100 * (n % 2) for n in range(40)]
    pd.DataFrame({"size": sizes}).to_csv("rows.csv", index=False)
    with opened("rows.csv", classes="low,high") as tab:
        tab.go("Review")
        tab.page.get_by_label("Confidence").select_option("Over 80%")
        tab.page.get_by_label("Show").select_option("suspect")
        tab.says(".empty", "No label has been checked")
        give(tab.server, {row: ["low", "high"][row % 2] for row in range(30)} | {8: "high"})
        tab.click("Change to low", times=2)
        assert (tab.labels()[8], tab.page.locator("#alerts").inner_text()) == ("low", "")


def test_a_number_is_stored_as_shown_and_a_refused_one_keeps_its_dialog(opened, table):
    with opened("rows.csv", task="regression") as tab:
        give(tab.server, {row: 1000 * table[1][row] for row in range(100, 120)})
        tab.go("Review")
        line(tab, 0).get_by_role("checkbox").check()
        shown = line(tab, 0).locator(".value").inner_text()
        tab.click("Confirm 1 row")
        assert tab.labels()[0] == float(shown.replace(",", ""))

        line(tab, 1).locator(".value").click()
        tab.keys(*"about 3\n")
        tab.says("dialog", "'about 3' is not a number")
        tab.keys(*"3\n")
        expect(tab.page.get_by_role("dialog")).to_have_count(0)
        assert tab.saved(1) == 3
