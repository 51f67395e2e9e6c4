"""What the server and the command refuse."""

import json
import socket
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from explainers.play.server import MAX_REQUEST_BYTES
from tests.commands import explain, refusal
from tests.play.conftest import serving

events = pytest.mark.parametrize("route", ["/gradio_api/queue/join", "/gradio_api/run/predict"])


def flat(rows):
    return [[0.4, 0.6]] * len(rows)


PLAY = ["table", "--classifier", f"{__name__}:flat", "--train_data", "iris"]


@pytest.fixture(scope="module")
def address():
    with serving(*PLAY) as address:
        yield address


def ask(address, path, body=None, **headers):
    connection = HTTPConnection(urlsplit(address).netloc)
    headers = {name.replace("_", "-"): value for name, value in headers.items()} | {"content-type": "application/json"}
    connection.request("GET" if body is None else "POST", path, body, headers)
    with connection.getresponse() as response:
        response.read()
    connection.close()
    return response


def event(value):
    return json.dumps({"data": [value] * 4, "fn_index": 0, "session_hash": "a"})


def test_the_page_is_on_loopback_and_may_load_from_no_other_host(address):
    assert address.startswith("http://127.0.0.1:")
    assert (page := ask(address, "/")).status == 200
    assert page.headers["content-security-policy"].startswith("default-src 'self' data: blob: 'unsafe-inline'")


def test_no_file_is_served_or_stored(address, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    paths = ["/gradio_api/file=README.md", f"/gradio_api/file={tmp_path}/notes.txt", "/README.md", "/?deep_link=a"]
    assert [ask(address, path).status for path in paths] == [404] * 4
    assert ask(address, "/gradio_api/upload", "{}").status == 404


@events
def test_a_field_takes_a_value_but_no_file_or_url(address, route):
    assert ask(address, route, event(1)).status == 200
    for path in ("README.md", f"{address}theme.css"):
        assert ask(address, route, event({"path": path, "meta": {"_type": "gradio.FileData"}})).status == 400
    assert ask(address, f"/gradio_api/proxy={address}").status == 404


@events
def test_another_site_gets_no_answer(address, route):
    assert ask(address, route, event(1), origin=address.rstrip("/")).status == 200
    assert ask(address, route, event(1), origin="http://other.invalid").status == 403
    assert ask(address, "/", host="other.invalid").status == 400
    assert ask(address, "/", host="localhost:8000").status == 200  # As through an SSH tunnel.


@events
def test_an_oversized_request_is_refused_unread(address, route):
    assert ask(address, route, "", content_length=MAX_REQUEST_BYTES + 1).status == 413


def test_a_taken_port_is_refused_before_any_model_loads(capsys):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        message = refusal(capsys, explain, "play", "--classifier", "absent/", "--port", taken.getsockname()[1])
    assert "Choose another --host or --port" in message


def test_the_extra_is_named_if_gradio_is_missing(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    assert 'pip install "counterfoil[play]"' in refusal(capsys, explain, "play")
