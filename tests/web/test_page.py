"""The labelling page in Chromium, by keyboard and by mouse."""

import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

from nearshot import load

from servers import labelling_page
from support import INBOX, INBOX_TOPICS, drawing, inbox_answers, mixed_table

expect.set_options(timeout=60_000)
TOPICS = pd.read_csv(INBOX_TOPICS).label.tolist()


@pytest.fixture(scope="module")
def browser():
    """The one on PATH or else Playwright's own, either of which `make test` installs."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class Tab:
    def __init__(self, context, server):
        self.page, self.server = context.new_page(), server
        self.page.goto(server.address)

    @property
    def row(self):
        return int(
            self.page.locator("#label-view:not([aria-busy]) .desk").get_attribute("data-row")
        )

    def press(self, *keys, typing=""):
        """It gives the row that was shown, once another is."""
        row = self.row
        self.page.keyboard.type(typing)
        for key in keys:
            self.page.keyboard.press(key)
        expect(self.page.locator(f'.desk[data-row="{row}"]')).to_have_count(0)
        return row

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name).first.click()

    def go(self, view):
        self.server.background.wait()
        self.page.get_by_role("navigation").get_by_role("link", name=view).click()

    def says(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def saved(self, row):
        return self.server.job.ledger.entry(row).value

    def download(self, name):
        with self.page.expect_download() as found:
            self.click(name)
        found.value.save_as(found.value.suggested_filename)
        return found.value.suggested_filename


@pytest.fixture
def opened(browser):
    """No page may throw, break its content policy, or ask another server."""

    @contextmanager
    def open_tab(*arguments, **options):
        with labelling_page(*arguments, **options) as server, browser.new_context() as context:
            faults, requests = [], []
            context.set_default_timeout(60_000)
            context.on("weberror", lambda error: faults.append(error.error))
            context.on("console", lambda said: "Policy" in said.text and faults.append(said.text))
            context.on("request", lambda request: requests.append(request.url))
            server.background.wait()
            yield Tab(context, server)
            assert not faults
            assert all(url.startswith(server.address) for url in requests)

    return open_tab


@pytest.fixture
def inbox(opened):
    pd.read_csv(INBOX)[:120].to_csv("inbox.csv", index=False)
    with opened("inbox.csv", "topic", classes=str(INBOX_TOPICS), encoder=("fast",)) as tab:
        yield tab


def test_by_keyboard_from_the_first_row_to_the_file(inbox):
    tab, truth, page = inbox, inbox_answers(), inbox.page
    guess = page.locator(".guess .name").inner_text()
    first = tab.press("Enter")
    assert tab.saved(first) == guess
    tab.press("Control+z")
    assert (tab.row, tab.saved(first)) == (first, None)
    tab.press(str(TOPICS.index(truth[first]) + 1))
    skipped = tab.press("ArrowRight")
    tab.press("ArrowLeft")
    tab.says(".about", "Skipped")
    tab.press("ArrowLeft")
    tab.says(".about", f"Labelled {truth[first]}")
    tab.press("ArrowRight")
    assert tab.press("Enter", typing=truth[skipped][:4]) == skipped
    page.keyboard.press("?")
    expect(page.locator(".why .examples li")).to_have_count(2)
    expect(page.locator(".why .reasons li").first).to_be_visible()
    page.keyboard.press("?")
    randoms = 0
    for _ in range(28):
        row, is_random = tab.row, "Random" in page.locator(".about").inner_text()
        assert page.locator(".chance").count() == (0 if is_random else len(TOPICS))
        tab.press(str(TOPICS.index(truth[row]) + 1))
        randoms += is_random
    assert randoms == 6

    tab.go("Progress")
    tab.says(".figures", "6 random rows")
    expect(page.get_by_role("img", name="Accuracy against")).to_be_visible()
    page.get_by_label("Accuracy that you need").select_option("0.8")
    tab.says(".figures", "unchecked at 80%")
    tab.go("Export")
    found = pd.read_csv(tab.download("finished file"))
    given = found[found.source == "given"]
    assert (len(given), given.topic.tolist()) == (30, [truth[row] for row in given.index])
    assert (found.topic == truth[:120]).mean() > 0.7
    rest = found[found.source == "predicted"]
    assert (
        load(tab.download("the model")).predict(rest[["message"]]).tolist() == rest.topic.tolist()
    )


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
    page.get_by_label("Name").fill("Delivery")
    tab.click("Save")
    tab.says("dialog", "'delivery' already")
    page.get_by_label("Name").fill("money")
    tab.click("Save")
    tab.click("Merge money")
    assert tab.saved(row) == "money"
    page.get_by_label("Into").select_option("returns")
    page.get_by_role("dialog").get_by_role("button", name="Merge").click()
    tab.click("Remove praise")
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("dialog")).to_have_count(0)  # Until then, the page takes no typing.
    page.get_by_label("New class").fill("other")
    tab.click("Add")
    expect(page.locator("tbody th bdi")).to_have_text([*TOPICS[1:-1], "other"])
    assert tab.saved(row) == "returns"

    tab.go("Review")
    tab.says(".pinned", "1 to 50 of 120")
    page.get_by_label("Search").fill("PASSWORD")
    wanted = pd.read_csv("inbox.csv").message.str.contains("password").sum()
    expect(page.locator("tbody tr")).to_have_count(int(wanted))
    page.get_by_label("Search").fill("")
    page.get_by_label("Show").select_option("predicted")
    page.get_by_label("Class").select_option("delivery")
    with page.expect_response(re.compile("order=sure")) as sorting:
        page.get_by_label("Order").select_option("sure")
    first = sorting.value.json()["rows"][0]["row"]
    expect(page.locator("tbody tr").first).to_have_attribute("data-row", str(first))
    expect(page.locator(".value").filter(has_not_text="delivery")).to_have_count(0)
    page.locator(".value").first.click()
    page.get_by_role("dialog").get_by_role("button", name="other").click()
    tab.says("#tally", "2 of 120")
    expect(page.locator(".value").first).to_contain_text("other")  # Redrawing clears the ticks.
    page.get_by_label("Select every row").check()
    n = page.locator("tbody tr").count()
    tab.click(f"Confirm {n} rows")
    tab.says("#tally", f"{n + 1} of 120")
    tab.click("Undo")
    tab.says("#tally", "2 of 120")
    assert tab.saved(first) == "other"


def test_a_second_tab_and_a_lost_server_are_not_silent(inbox):
    other = Tab(inbox.page.context, inbox.server)
    assert other.row == (row := inbox.row)
    inbox.press("1")
    other.page.keyboard.press("2")
    other.says("#alerts", "changed in another tab")
    other.says(".about", f"Labelled {TOPICS[0]}")
    other.press("2")
    assert inbox.saved(row) == TOPICS[1]

    row = inbox.row
    Path("inbox.csv.topic.labels.sqlite").rename("moved")
    inbox.page.keyboard.press("3")
    inbox.says("#alerts", "Not saved")
    inbox.server.stop()
    inbox.says("#alerts", "not answering")
    assert (inbox.row, inbox.saved(row)) == (row, None)


def test_from_no_classes_to_the_end_with_cells_that_look_like_markup(opened):
    texts = [
        '<img src=x onerror="window.ran=1"> is broken',
        "שלום, איפה החבילה שלי?",
        "two\nlines of text",
    ]
    pd.DataFrame({"<i>note</i>": texts}).to_csv("rows.csv", index=False)
    with opened("rows.csv", encoder=("fast",)) as tab:
        tab.go("Classes")
        expect(tab.page.locator(".examples li")).to_have_count(3)
        tab.go("Label")
        for name, keys in {
            "<b>bold</b>": ["Enter"],
            "plain": ["Enter", "Enter"],
            "pla": ["Enter"],
        }.items():
            row, text = tab.row, tab.page.locator(".text")
            assert text.inner_text() == texts[row]
            assert (
                text.evaluate("node => getComputedStyle(node).direction")
                == ["ltr", "rtl"][row == 1]
            )
            tab.page.keyboard.press("/")
            tab.press(*keys, typing=name)
        tab.says("main", "No row is left")
        tab.go("Review")
        tab.says("tbody", "<b>bold</b>")
        assert tab.server.job.ledger.counts() == {"<b>bold</b>": 1, "plain": 2}
        assert tab.page.locator("main img, main b").count() == 0


def test_typing_finds_one_of_150_classes_and_a_narrow_window_never_scrolls_sideways(opened):
    mixed_table(30)[0].to_csv("rows.csv", index=False)
    names = [f"a_rather_long_class_name_{n}_{'xyz'[n % 3]}" for n in range(150)]
    with opened("rows.csv", classes=",".join(names)) as tab:
        expect(tab.page.locator(".fields dt")).to_have_text(["size", "noise", "colour", "day"])
        expect(tab.page.locator(".choice")).to_have_count(10)
        assert tab.saved(tab.press("ArrowDown", "Enter", typing="name 14 z")) == names[140]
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


@pytest.mark.parametrize(
    ("classes", "typed", "saved"),
    [
        ("not urgent,spam", "urgent\n\n", "urgent"),
        (",".join(map(str, range(10))), "9", "9"),
        (",".join(map(str, range(11))), "1\n", "1"),
        (",".join(map(str, range(11))), "10\n", "10"),
    ],
)
def test_what_is_typed_is_what_is_saved(opened, classes, typed, saved):
    mixed_table(30)[0].to_csv("rows.csv", index=False)
    with opened("rows.csv", classes=classes) as tab:
        assert tab.saved(tab.press(typing=typed)) == saved


def test_several_labels_toggle(opened):
    mixed_table(30)[0].to_csv("rows.csv", index=False)
    with opened("rows.csv", classes="red,green,blue", task="multilabel") as tab:
        assert tab.saved(tab.press("1", "2", "3", "2", "Enter")) == ["blue", "red"]
        row = tab.row
        for button in tab.page.locator('.choice[aria-pressed="true"] .name').all_inner_texts():
            tab.click(button)
        tab.click("None of these")
        tab.says("#tally", "2 of 30")
        assert tab.saved(row) == []


def test_a_number_is_typed(opened):
    x, _, amounts = mixed_table(30)
    x.to_csv("rows.csv", index=False)
    with opened("rows.csv", task="regression") as tab:
        row = tab.row
        tab.page.keyboard.type("1,200\n")
        tab.says("#alerts", "could be 1.2 or 1200")
        tab.page.get_by_role("textbox").fill("12,5")
        assert (tab.press("Enter"), tab.saved(row)) == (row, 12.5)
        for _ in range(5):
            tab.press("Enter", typing=f"{amounts[tab.row]:.1f}")
        tab.says(".picker", re.compile(r"The guess is [\d.]+, likely"))
        tab.go("Progress")
        tab.page.get_by_label("Tolerance").fill("3")
        with tab.page.expect_response("**/aim"):
            tab.page.keyboard.press("Enter")
        assert tab.server.job.standing.estimate.tolerance == 3


def test_images_are_shown_and_guessed(opened):
    Path("shapes/round").mkdir(parents=True)
    drawing("ellipse", 9).save("shapes/round/0.png")
    for seed in range(6):
        drawing(["ellipse", "rectangle"][seed % 2], seed).save(f"shapes/{seed}.png")
    with opened("shapes", (), classes="round,square") as tab:
        expect(tab.page.locator(".row img")).to_have_js_property("naturalWidth", 64)
        for _ in range(3):
            tab.press("12"[tab.row % 2])
        tab.go("Export")
        found = pd.read_csv(tab.download("finished file"))
        assert found.label.tolist() == ["round", "square"] * 3 + ["round"]


def test_labels_whose_rows_were_not_found_are_announced_above_every_view(opened):
    rows = mixed_table(30)[0]
    rows.to_csv("rows.csv", index=False)
    with opened("rows.csv", classes="high,low") as tab:
        gone = tab.press("1")
    rows.drop(gone).to_csv("rows.csv", index=False)
    with opened("rows.csv") as tab:
        for view in ("Label", "Export"):
            tab.go(view)
            tab.says("#alerts", "No row of the input matches 1 saved label")
