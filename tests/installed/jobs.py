"""Jobs for an installed nearshot. They use its command alone, and none of the tests' libraries."""

import csv
import io
import json
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

NEARSHOT = Path(sys.executable).with_name("nearshot")


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def predict(*arguments):
    printed = subprocess.check_output([NEARSHOT, "predict", *arguments, "--quiet"], text=True)
    return [row["prediction"] for row in rows_of(printed)]


def predict_texts(*options):
    Path("new.csv").write_text("text\nI was charged twice\nMy parcel has not arrived\n")
    found = predict("examples/support_messages.csv", "new.csv", "--target", "label", *options)
    assert found == ["billing", "delivery"], found


def label_in_the_page():
    Path("labels.sqlite").unlink(missing_ok=True)
    sample = "examples/inbox.csv --target topic --classes examples/inbox_topics.csv"
    words = [NEARSHOT, "label", *sample.split(), "--labels", "labels.sqlite", "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            use_page(re.search(r"http://\S+", server.stdout.readline())[0])
        finally:
            server.terminate()
    assert server.returncode == 0


def use_page(address):
    def ask(path, body=None):
        data = body and json.dumps(body).encode()
        request = Request(address + path, data, {"Content-Type": "application/json"})
        with build_opener(ProxyHandler({})).open(request, timeout=600) as response:
            return response.read().decode()

    for name in ["", *re.findall(r'(?:src|href)="(\w+\.\w+)"', ask(""))]:
        assert ask(name)
    while not (status := json.loads(ask("api/status")))["current"]:
        time.sleep(0.2)
    assert not status["problem"], status["problem"]
    card = json.loads(ask("api/next"))
    assert card["guess"], card
    change = {"row": card["row"], "stamp": 0, "action": "label", "value": card["guess"]["value"]}
    ask("api/labels", {"changes": [change]})
    finished = rows_of(ask("api/export?suffix=.csv"))
    assert finished[card["row"]]["source"] == "given"
    answers = rows_of(Path("examples/inbox_answers.csv").read_text())
    right = [row["topic"] == answer["topic"] for row, answer in zip(finished, answers, strict=True)]
    assert sum(right) > 0.6 * len(right), sum(right)


def predict_images():
    from PIL import Image

    for folder, colour in [("known/red", "red"), ("known/blue", "blue"), ("new", "blue")]:
        Path(folder).mkdir(parents=True)
        Image.new("RGB", (64, 64), colour).save(f"{folder}/1.png")
    assert predict("known", "new") == ["blue"]


if __name__ == "__main__":
    if "core" in sys.argv:
        predict_texts()
        label_in_the_page()
    if "extras" in sys.argv:
        # DistilBERT is run by sentence-transformers, and T5 by transformers.
        names = ["distilbert/distilbert-base-uncased", "google/flan-t5-small"]
        predict_texts(*(word for name in names for word in ("--encoder", name)))
        predict_images()
    print(f"The installed wheel works: {', '.join(sys.argv[1:])}.")
