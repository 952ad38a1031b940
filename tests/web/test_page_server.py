"""The labelling page's server: who may ask, and what survives it."""

import io
import signal
from pathlib import Path

from PIL import ExifTags, Image

from nearshot.labelling.teaching.live_model import LiveModel

from servers import command, labelling_page, until
from support import drawing, mixed_table


def sheet():
    """Write rows.csv, and return its true labels."""
    x, y, _ = mixed_table(80)
    x.to_csv("rows.csv", index=False)
    return y


def first_card(client):
    """Wait until the page offers a row, and return its card."""
    return until(lambda: (card := client("api/next"))["state"] == "row" and card)


def label(client, card, value):
    """Label a card's row through the API, and return the next card."""
    change = {name: card[name] for name in ("row", "stamp", "picked")}
    body = {"changes": [change | {"action": "label", "value": value}], "next": True}
    return client("api/labels", body)["card"]


def test_it_needs_the_token_its_own_host_and_its_own_origin():
    sheet()
    with labelling_page("rows.csv") as client:
        for path in ("/", "/api/status", "/toke/api/status", "/tokens/", "/docs"):
            assert client.send(path).status == 403
        assert client.send("api/status", Host="rebound.test").status == 403
        for origin in ("http://site.test", "null", "http://127.0.0.1:1"):
            assert (
                client.send("api/classes", {"action": "add", "name": "x"}, Origin=origin).status
                == 403
            )
        assert client("api/status")["classes"] == []
        assert "default-src 'self'" in client.send("").getheader("Content-Security-Policy")
        for path in ("../page.py", "%2e%2e/page.py", "api/images/0", "api/rows/80", "api/rows/-1"):
            assert client.send(path).status == 404


def test_only_the_data_s_images_are_served():
    Path("photos").mkdir()
    for seed in range(3):
        drawing("ellipse", seed).save(f"photos/{seed}.tiff")
    with labelling_page("photos", ()) as client:
        assert Image.open(io.BytesIO(client("api/images/2?side=32"))).size == (32, 32)
        assert [client.send(f"api/images/{n}").status for n in (3, -1, "0.tiff")] == [404, 404, 422]


def test_a_large_photograph_is_sent_small_and_upright():
    Path("photos").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6  # The camera was held on its side.
    drawing("ellipse", 0).resize((3200, 1600)).save("photos/0.jpg", exif=exif)
    drawing("ellipse", 1).save("photos/1.jpg")
    with labelling_page("photos", ()) as client:
        for side in (320, 160, 1200):
            sent = Image.open(io.BytesIO(client(f"api/images/0?side={side}")))
            assert sent.size == (side // 2, side)


def test_each_guess_counts_the_last_label():
    truth = sheet()
    with labelling_page("rows.csv", classes="high,low") as client:
        client.background.wait()
        card, guessed = first_card(client), 0
        for n in range(1, 16):
            card = label(client, card, truth[card["row"]])
            assert not card["guess"] or card["guess"]["learnedFrom"] == n
            guessed += bool(card["guess"])
        assert guessed > 9


def test_labelling_goes_on_when_the_model_fails(monkeypatch):
    truth = sheet()
    with labelling_page("rows.csv", classes="high,low") as client:
        client.background.wait()
        card = first_card(client)
        for name in ("update", "retune"):
            monkeypatch.setattr(LiveModel, name, lambda *_: bytearray(2**62))
        assert label(client, card, truth[card["row"]])["state"] == "row"
        status = client("api/status")
        assert (status["labelled"], "Out of memory" in status["problem"]) == (1, True)


def test_a_confirmed_label_survives_a_kill_and_the_input_is_never_written():
    truth, given = sheet(), {}
    before, addresses = Path("rows.csv").read_bytes(), set()
    for ending in (signal.SIGKILL, signal.SIGTERM):
        arguments = ["rows.csv", "--target", "label", "--classes", "high,low", "--no-browser"]
        arguments += ["--accuracy", "0.97"] * (not given)
        with command("label", *arguments) as (process, client):
            addresses.add(client.address.split("/")[3])
            assert {row: client(f"api/rows/{row}")["value"] for row in given} == given
            assert client("api/status")["goal"] == 0.97
            card = first_card(client)
            for _ in range(6):
                given[card["row"]] = truth[card["row"]]
                card = label(client, card, truth[card["row"]])
            process.send_signal(ending)
            status = process.wait(60)
    assert (status, len(given), len(addresses)) == (0, 12, 2)
    assert Path("rows.csv").read_bytes() == before
    assert [path.name for path in Path().glob("*.sqlite*")] == ["rows.csv.label.labels.sqlite"]
