"""The Export view gives back the user's workbook, and says what it alters."""

from pathlib import Path

import openpyxl
import xlsxwriter
from playwright.sync_api import expect


def test_the_export_is_the_workbook_as_it_was_opened_and_says_what_changed(opened):
    with xlsxwriter.Workbook("book.xlsx") as book:
        sheet = book.add_worksheet("Data")
        sheet.write_row(0, 0, ["size", "source", "label"])
        for size in range(1, 9):
            sheet.write_row(size, 0, [size, "@desk", {1: "low", 8: "high"}.get(size)])
        book.add_worksheet("Totals").write_formula("A1", "=SUM(Data!A:A)", None, 36)
    with opened("book.xlsx", learner="nearest", encoder=("none",)) as tab:
        Path("book.xlsx").write_text("Saved anew by another program")
        tab.go("Export")
        notices = tab.page.locator(".export-notices")
        expect(notices).to_contain_text("'source' is kept in the output as 'input_source'")
        expect(notices).to_contain_text("with its other sheets")
        book = openpyxl.load_workbook(tab.download("finished file"), data_only=True)
        expect(notices).to_contain_text("Formulas take in the answers")
        tab.page.get_by_label("Format").select_option(".csv")
        expect(notices).to_contain_text("In 'input_source', an apostrophe")
        expect(notices).not_to_contain_text("Formulas take in the answers")
    header, _, second, *_ = book["Data"].values
    assert header[:4] == ("size", "input_source", "label", "source")
    assert second[:4] == (2, "@desk", "low", "predicted")
    assert book["Totals"]["A1"].value == 36
