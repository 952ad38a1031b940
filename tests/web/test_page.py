"""The labelling page in Chromium, from the first row to the finished file."""

import re
from pathlib import Path

import pandas as pd
from playwright.sync_api import expect
from tabs import Tab, control

from nearshot import load

from servers import give
from support import INBOX_TOPICS, drawing, inbox_answers, mixed_table

TOPICS = pd.read_csv(INBOX_TOPICS).label.tolist()


def test_by_keyboard_from_the_first_row_to_the_file(inbox):
    tab, truth, page = inbox, inbox_answers(), inbox.page
    guess = page.locator(".guess .name").inner_text()
    first = tab.answer("Enter")
    assert tab.saved(first) == guess
    tab.answer(control("z"))
    assert (tab.row, tab.saved(first)) == (first, None)
    tab.answer(str(TOPICS.index(truth[first]) + 1))
    skipped = tab.answer("ArrowRight")
    tab.answer("ArrowLeft")
    tab.says(".about", "Skipped")
    tab.answer("ArrowLeft")
    tab.says(".about", f"Labelled {truth[first]}")
    tab.answer("ArrowRight")
    assert tab.answer(*truth[skipped][:4], "Enter") == skipped
    tab.keys("?")
    expect(page.locator(".why .examples li")).to_have_count(2)
    expect(page.locator(".why .reasons li").first).to_be_visible()
    tab.keys("?")
    for _ in range(10):
        assert page.locator(".chance").count() == len(TOPICS)
        tab.answer(str(TOPICS.index(truth[tab.row]) + 1))
    tab.says("footer", re.compile(r"Teaching.*About \d+ labels left.*Estimate: the file is"))
    tab.go("Progress")
    page.get_by_role("button", name="80%").click()
    tab.says(".figures", "for a goal of 80%")

    job = tab.server.job
    while job.progress().stage == "teaching":
        give(tab.server, {offer.row: truth[offer.row] for offer in job.offer(10)})
    expect(page.get_by_role("img", name="accuracy against")).to_be_visible()
    tab.go("Label")
    tab.says(".about", "Random check")
    assert not page.locator(".chance").count()
    tab.answer(str(TOPICS.index(truth[tab.row]) + 1))
    while offers := job.offer(50):
        give(tab.server, {offer.row: truth[offer.row] for offer in offers})
    page.reload()
    tab.says("main", job.progress().promise)
    tab.go("Export")
    tab.says(".promise", re.compile("With 90% certainty, at least 8.% of the 120 rows are right"))
    found = pd.read_csv(tab.download("finished file"))
    given, rest = found[found.source == "given"], found[found.source == "predicted"]
    assert given.topic.tolist() == [truth[row] for row in given.index]
    assert ((found.topic == truth[:120]).mean() >= 0.8, rest.accepted.all()) == (True, True)
    assert (load(tab.download("the model")).predict(rest[["message"]]) == rest.topic).mean() > 0.8


def test_by_mouse_through_the_classes_and_the_review(inbox):
    tab, page = inbox, inbox.page
    row = tab.row
    tab.click("praise")
    tab.says("#tally", "1 of 120")
    tab.click("Undo")
    tab.says("#tally", "0 of 120")
    assert tab.row == row
    tab.click("billing")
    tab.says("#tally", "1 of 120")

    tab.go("Classes")
    tab.click("Edit billing")
    page.get_by_label("Name", exact=True).fill("Delivery")
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    tab.says("dialog", "'delivery' already")
    page.get_by_label("Name", exact=True).fill("money")
    page.get_by_role("dialog").get_by_role("button", name="Save").click()
    tab.click("Merge money")
    assert tab.saved(row) == "money"
    page.get_by_role("dialog").get_by_label("Into").select_option("returns")
    page.get_by_role("dialog").get_by_role("button", name="Merge").dblclick()
    expect(page.get_by_role("dialog")).to_have_count(0)
    tab.click("Remove praise")
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("dialog")).to_have_count(0)  # Until then, the page takes no typing.
    page.get_by_label("New class").fill("other")
    tab.click("Add", times=2)
    expect(page.locator("tbody th bdi")).to_have_text([*TOPICS[1:-1], "other"])
    assert (tab.saved(row), page.locator("#alerts").inner_text()) == ("returns", "")

    tab.click("Undo, and bring back praise")
    tab.click("Undo, and bring back money")
    expect(page.locator("tbody th bdi")).to_have_text(["money", *TOPICS[1:], "other"])
    assert tab.saved(row) == "money"

    tab.go("Review")
    tab.says(".pinned", "1 to 50 of 120")
    page.get_by_label("Search").fill("PASSWORD")
    wanted = pd.read_csv("inbox.csv").message.str.contains("password").sum()
    expect(page.locator("tbody tr")).to_have_count(int(wanted))
    page.get_by_label("Search").fill("")
    page.get_by_label("Show").select_option("predicted")
    page.get_by_label("Class").select_option("delivery")
    page.get_by_label("Order").select_option("sure")
    tab.read()
    first = int(page.locator("tbody tr").first.get_attribute("data-row"))
    expect(page.locator(".value").filter(has_not_text="delivery")).to_have_count(0)
    page.locator(".value").first.click()
    tab.read()
    page.get_by_role("dialog").get_by_role("button", name="other").click()
    tab.says("#tally", "2 of 120")
    expect(page.locator(".value").first).to_contain_text("other")
    page.get_by_label("Select all rows").check()
    n = page.locator("tbody tr").count()
    tab.click(f"Confirm {n} rows", times=2)
    assert (len(tab.labels()), page.locator("#alerts").inner_text()) == (n + 1, "")
    tab.click("Undo")
    tab.says("#tally", "2 of 120")
    assert tab.saved(first) == "other"


def test_a_second_tab_and_a_lost_server_are_not_silent(inbox):
    other = Tab(inbox.page.context, inbox.server)
    assert other.row == (row := inbox.row)
    inbox.answer("1")
    other.keys("2")
    other.says("#alerts", "changed in another tab")
    other.says(".about", f"Labelled {TOPICS[0]}")
    other.answer("2")
    assert inbox.saved(row) == TOPICS[1]

    row = inbox.row
    Path("inbox.csv.topic.labels.sqlite").rename("moved")
    inbox.keys("3")
    inbox.says("#alerts", "Not saved")
    inbox.server.stop()
    inbox.says("#alerts", "not answering")
    assert (inbox.row, inbox.saved(row)) == (row, None)


def test_from_no_classes_to_the_end_with_cells_that_look_like_markup(opened):
    texts = [
        'My <img src=x onerror="window.ran=1"> is broken',
        "שלום, איפה החבילה שלי?",
        "two\nlines of text",
    ]
    pd.DataFrame({"<i>note</i>": texts}).to_csv("rows.csv", index=False)
    with opened("rows.csv", encoder=("fast",)) as tab:
        tab.go("Classes")
        expect(tab.page.locator(".examples li")).to_have_count(3)
        tab.go("Label")
        for name in ("<b>bold</b>", "plain", "pla"):
            row, text = tab.row, tab.page.locator(".text")
            assert text.inner_text() == texts[row]
            assert (
                text.evaluate("node => getComputedStyle(node).direction")
                == ["ltr", "rtl"][row == 1]
            )
            tab.keys(*name, *["Enter"] * (name == "plain"))
            tab.answer("Enter")
        tab.says("main", "All 3 rows have your own label")
        tab.go("Review")
        tab.says("tbody", "<b>bold</b>")
        assert tab.server.job.store.class_counts() == {"<b>bold</b>": 1, "plain": 2}
        assert tab.page.locator("main img, main b").count() == 0


def test_typing_finds_one_of_150_classes_and_a_narrow_window_never_scrolls_sideways(opened):
    mixed_table(30)[0].to_csv("rows.csv", index=False)
    names = [f"a_rather_long_class_name_{n}_{'xyz'[n % 3]}" for n in range(150)]
    with opened("rows.csv", classes=",".join(names)) as tab:
        expect(tab.page.locator(".fields dt")).to_have_text(["size", "noise", "colour", "day"])
        expect(tab.page.locator(".choice")).to_have_count(10)
        assert tab.saved(tab.answer(*"name 14 z", "ArrowDown", "Enter")) == names[140]
        tab.click("Show all 150")
        expect(tab.page.locator(".choice")).to_have_count(150)
        tab.page.set_viewport_size({"width": 360, "height": 640})
        for view, part in {
            "Classes": "table",
            "Review": "table",
            "Progress": ".figures",
            "Export": "dl",
            "Label": ".desk",
        }.items():
            tab.go(view)
            expect(tab.page.locator(f"main {part}")).to_be_visible()
            assert tab.page.locator("main").evaluate("node => node.scrollWidth <= node.clientWidth")


def test_images_are_shown_and_guessed(opened):
    Path("shapes/round").mkdir(parents=True)
    drawing("ellipse", 9).save("shapes/round/0.png")
    for seed in range(6):
        drawing(["ellipse", "rectangle"][seed % 2], seed).save(f"shapes/{seed}.png")
    with opened("shapes", (), classes="round,square") as tab:
        expect(tab.page.locator(".row img")).to_have_js_property("naturalWidth", 64)
        before = tab.labels()
        tab.page.route("**/images/*", lambda route: route.abort())
        tab.page.reload()
        for key in ("1", "Enter"):
            tab.keys(key)
            tab.says(".note", "picture did not load")
        assert tab.labels() == before
        tab.page.unroute("**/images/*")
        tab.page.reload()
        for _ in range(3):
            tab.answer("12"[tab.row % 2])
        tab.go("Export")
        found = pd.read_csv(tab.download("finished file"))
        assert found.label.tolist() == ["round", "square"] * 3 + ["round"]


def test_labels_whose_rows_were_not_found_are_announced_above_every_view(opened):
    rows = mixed_table(30)[0]
    rows.to_csv("rows.csv", index=False)
    with opened("rows.csv", classes="high,low") as tab:
        gone = tab.answer("1")
    rows.drop(gone).to_csv("rows.csv", index=False)
    with opened("rows.csv") as tab:
        for view in ("Label", "Export"):
            tab.go(view)
            tab.says("#alerts", "No row of the input matches 1 saved label")
