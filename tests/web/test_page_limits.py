"""The labelling page refuses a body that is too long, as the service does."""

import json
from urllib.parse import urlsplit

from nearshot.data import limits

from servers import labelling_page
from support import mixed_table


def test_a_long_body_is_refused_whether_or_not_it_declares_its_length(monkeypatch):
    monkeypatch.setattr(limits, "BODY_BYTES", limits.BODY_BYTES._replace(most=100))
    mixed_table(20)[0].to_csv("rows.csv", index=False)
    refusal = {"detail": "The body is over the limit of 100 bytes in a request."}
    with labelling_page("rows.csv", classes="high,low") as client:
        path, connection = urlsplit(client.address).path + "api/aim", client.connect()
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

        assert client.send("api/aim", b'{"goal": 0.9}'.ljust(100)).status == 200
