"""A browser tab on the labelling page, used as a person uses it."""

import time

from playwright.sync_api import expect

expect.set_options(timeout=60_000)

# The page takes no answer until a row has been on screen for a moment.
_UNTIL_READ = """async () => {
  const look = () => document.querySelector("[aria-busy]") ? null :
    document.querySelector("#alerts").textContent + document.querySelector(".desk")?.dataset.row;
  for (;;) {
    const before = look();
    await Promise.allSettled([...document.images].map((image) => image.decode()));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done, 20)));
    if (before === null) continue;
    await new Promise((done) => setTimeout(done, 500));
    if (before === look()) return;
  }
}"""
# The bits of the modifier keys in the DevTools protocol.
_SHIFT = 8
_CONTROL = 2


class Tab:
    """A new tab in a Playwright `context`, opened on a `server` from `labelling_page`."""

    def __init__(self, context, server):
        self.page, self.server = context.new_page(), server
        self._devtools = context.new_cdp_session(self.page)
        self.page.goto(server.address)

    @property
    def row(self):
        """Return the position of the row that is being shown for labelling."""
        desk = self.page.locator("#label-view:not([aria-busy]) .desk:visible")
        return int(desk.get_attribute("data-row"))

    @property
    def box(self):
        """Locate the box in which a class or a number is typed."""
        return self.page.locator(".picker input")

    def read(self):
        """Wait until the screen has stood still for as long as a person needs."""
        self.page.wait_for_selector("main > div[id]")
        self.page.evaluate(_UNTIL_READ)

    def keys(self, *keys):
        """Read the screen, and then press keys in quick succession.

        A key is a name, a character, or the fields of its event. Each carries the time at which
        it is due, so the page sees the same gaps however busy the machine is.
        """
        self.read()
        start = time.time()
        for place, key in enumerate(keys):
            due = start + 0.02 * place
            time.sleep(max(0, due - time.time()))
            event = _key_event(key) | {"timestamp": due}
            self._devtools.send("Input.dispatchKeyEvent", event | {"type": "keyDown"})
            self._devtools.send("Input.dispatchKeyEvent", event | {"type": "keyUp"})

    def answer(self, *keys):
        """Press keys that lead to another row, and return the row that was shown."""
        row = self.row
        self.keys(*keys)
        expect(self.page.locator(f'.desk[data-row="{row}"]:visible')).to_have_count(0)
        return row

    def compose(self, text):
        """Type through an input method, and confirm with the Enter that Chromium then reports."""
        ends = {"selectionStart": len(text), "selectionEnd": len(text)}
        self._devtools.send("Input.imeSetComposition", {"text": text} | ends)
        self.keys({"key": "Enter", "windowsVirtualKeyCode": 229})
        self._devtools.send("Input.insertText", {"text": text})

    def button(self, name):
        """Locate the first button whose name contains this text."""
        return self.page.get_by_role("button", name=name).first

    def click(self, name, times=1):
        """Read the screen, and then click a button so many times in quick succession."""
        self.button(name).wait_for()
        self.read()
        self.button(name).click(click_count=times)

    def go(self, view):
        """Wait for the model, and then open the view that has this name."""
        self.server.background.wait()
        self.page.get_by_role("navigation").get_by_role("link", name=view).click()
        self.page.wait_for_selector(f"#{view.lower()}-view")

    def says(self, selector, text):
        """Assert that an element comes to contain this text or pattern."""
        expect(self.page.locator(selector)).to_contain_text(text)

    def saved(self, row):
        """Return the label that the server holds for a row, or None."""
        with self.server.job.lock:
            return self.server.job.store.entry(row).value

    def labels(self):
        """Return all the labels, once the page has come to rest."""
        self.read()
        with self.server.job.lock:
            snapshot = self.server.job.store.snapshot()
        return {
            row: entry.value for row, entry in zip(snapshot.rows, snapshot.entries, strict=True)
        }

    def download(self, name):
        """Click a button that downloads a file, save the file here, and return its name."""
        with self.page.expect_download() as download:
            self.click(name)
        download.value.save_as(download.value.suggested_filename)
        return download.value.suggested_filename


def shifted(character, code):
    """Return the event of a character that is typed with Shift, on the key with this `code`."""
    return {"key": character, "text": character, "code": code, "modifiers": _SHIFT}


def control(character, code="KeyZ"):
    """Return the event of a character that is typed with Control, on the key with this `code`."""
    return {"key": character, "code": code, "modifiers": _CONTROL}


def _key_event(key):
    """Return the fields of a key's event, given its name, its character, or those fields."""
    if isinstance(key, dict):
        return key
    if key in ("\n", "Enter"):
        return {"key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13}
    if len(key) > 1:
        return {"key": key, "code": key}
    return {"key": key, "text": key, "code": f"Digit{key}" if key.isdigit() else ""}
