"""The page shows and searches a cell's readable text, and shows the cell as it was on request."""

import polars as pl
from playwright.sync_api import expect

CELLS = [
    "<p>The <b>kettle</b> leaks</p><blockquote>Your parcel has left our depot.</blockquote>",
    "The kettle leaks\n\nSent from my phone",
    "<p>Where is my parcel &lt;today&gt;?</p>",
    "<p><br></p>",
]
MESSAGES = ["The kettle leaks", "The kettle leaks", "Where is my parcel <today>?"]


def test_the_message_is_shown_and_searched_and_the_original_is_a_click_away(opened):
    pl.DataFrame({"body": CELLS}).write_csv("mail.csv")
    with opened("mail.csv", classes="fault,delivery", encoder=("fast",)) as tab:
        row = tab.row
        expect(tab.page.locator(".row .text")).to_have_text(MESSAGES[row])
        tab.click("Show the original")
        expect(tab.page.locator("dialog p")).to_have_text(CELLS[row])
        tab.keys("1")
        assert tab.labels() == {}

        job = tab.server.job
        assert (job.count_copies(0), job.pool.is_blank.tolist()) == (1, [False] * 3 + [True])
        found = tab.server("api/review", {"search": "parcel"})["rows"]
        assert [row["fields"][0]["text"] for row in found] == MESSAGES[2:]
