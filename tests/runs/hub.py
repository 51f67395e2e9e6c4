"""A model hub on this machine, which serves folders as the models tiny/NAME."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

COMMIT = "a" * 40


@contextmanager
def hub(models, cache, patch):
    """Point the Hub's client at these models and at an empty cache. It yields the names that have been asked for."""
    asked = set()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            owner, name, action, *rest = [*urlsplit(self.path).path.removeprefix("/api/models").split("/")[1:], "", ""]
            asked.update([name] * (owner == "tiny"))
            path = models.get(name, cache) / "/".join(rest[1:]).strip("/")
            is_listing = self.path.startswith("/api/") and action == "tree"
            found = is_listing or (action == "resolve" and path.is_file())
            body = json.dumps([]).encode() if is_listing else path.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("Content-Length", str(len(body)))
            self.send_header(
                *(("ETag", hashlib.sha1(body).hexdigest()) if found else ("X-Error-Code", "EntryNotFound"))
            )
            self.end_headers()
            self.wfile.write(body * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        patch.setattr("huggingface_hub.constants.ENDPOINT", address)
        patch.setattr("huggingface_hub.hf_api.api.endpoint", address)
        # transformers makes its client once. One that is made here must not outlive the server.
        patch.setattr("transformers.utils.hub._hf_api", None, raising=False)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        patch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        patch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(cache))
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield asked
        finally:
            server.shutdown()
