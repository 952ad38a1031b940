"""The labelling page refuses what is past a limit, and what no model could learn."""

import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from nearshot.data import limits

from servers import labelling_page
from support import mixed_table


def test_a_long_body_is_refused_whether_or_not_it_declares_its_length(monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", limits.BODY_BYTES._replace(maximum=100))
    mixed_table(20)[0].to_csv("rows.csv", index=False)
    refusal = {"detail": "The body is over the limit of 100 bytes in a request."}
    with labelling_page("rows.csv", classes="high,low") as client:
        path, connection = urlsplit(client.address).path + "api/goal", client.connect()
        connection.putrequest("POST", path)
        connection.putheader("Content-Length", 101)
        connection.endheaders()
        response = connection.getresponse()
        assert (response.status, json.load(response)) == (413, refusal)
        connection.close()

        chunks = [b" " * 60, b" " * 60, b'{"goal": 0.9}']
        connection.request("POST", path, iter(chunks), {"Content-Type": "application/json"})
        response = connection.getresponse()
        assert (response.status, json.load(response)) == (413, refusal)
        connection.close()

        assert client.send("api/goal", b'{"goal": 0.9}'.ljust(100)).status == 200


def labels(value):
    """Return the body of a request that labels the first row with this raw JSON."""
    return b'{"changes": [{"row": 0, "stamp": 0, "action": "label", "value": %b}]}' % value


@pytest.mark.parametrize("number", [b"NaN", b"Infinity", b"-Infinity", b"1e999", b'"nan"'])
def test_what_is_no_number_is_refused_in_every_field(number):
    mixed_table(20)[0].to_csv("rows.csv", index=False)
    with labelling_page("rows.csv", task="regression") as client:
        before = dict(client.job.store.settings)
        for path, body in [
            ("api/labels", labels(number)),
            ("api/labels", labels(b"1").replace(b'"row": 0', b'"row": ' + number)),
            ("api/goal", b'{"goal": %b}' % number),
            ("api/tolerance", b'{"tolerance": %b}' % number),
            ("api/review", b'{"least": %b}' % number),
            ("api/review", b'{"most": %b}' % number),
        ]:
            response = client.send(path, body)
            assert (response.status, type(response.json["detail"])) == (422, str)
        assert (client.job.store.entries, client.job.store.settings) == ({}, before)


@pytest.mark.parametrize("link", ["log", "sqrt"])
def test_a_number_that_the_link_cannot_take_is_refused(link, nearshot):
    rows = mixed_table(20)[0]
    rows.to_csv("rows.csv", index=False)
    with labelling_page("rows.csv", task="regression", link=link) as client:
        response = client.send("api/labels", labels(b'"-5"'))
        assert (response.status, client.job.store.entries) == (422, {})
        assert "from zero up" in response.json["detail"]
        assert client("api/labels", labels(b'"0"'))["saved"][0]["value"] == 0
    rows.assign(cost=[2.5, -1.5] + [None] * 18).to_csv("own.csv", index=False)
    options = ["--target", "cost", "--task", "regression", "--link", link]
    assert "holds -1.5" in nearshot("label", "own.csv", *options).err


@pytest.mark.parametrize(
    ("task", "limit"),
    [("classification", "CLASSES"), ("multilabel", "CLASSES"), ("ordinal", "LEVELS")],
)
def test_too_many_classes_are_refused_at_the_start_and_later(task, limit, nearshot, monkeypatch):
    monkeypatch.setattr(limits, limit, getattr(limits, limit)._replace(maximum=3))
    rows = mixed_table(20)[0]
    rows.to_csv("rows.csv", index=False)
    rows.assign(label=[1, 2, 3, 4] * 5).to_csv("own.csv", index=False)
    for data in (["own.csv"], ["rows.csv", "--classes", "1,2,3,4"]):
        result = nearshot("label", *data, "--target", "label", "--task", task)
        assert (result.status, "over the limit of 3" in result.err) == (2, True)
    assert not list(Path().glob("*.sqlite"))
    with labelling_page("rows.csv", task=task, classes="1,2,3") as client:
        response = client.send("api/classes", {"action": "add", "name": "4"})
        assert (response.status, list(client.job.store.classes)) == (422, ["1", "2", "3"])
