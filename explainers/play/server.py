"""Serves the page, and blocks the rest of a Gradio app: its files, uploads, proxy and remote calls."""

import ipaddress
import json
import re
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from threading import Thread

import gradio as gr
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import PlainTextResponse

from datamodules.messages import UserError, log, require

MAX_REQUEST_BYTES = 30_000_000
"""The largest request body that the server accepts."""

_PAGE = Path(__file__).parent / "page"
_ALLOWED_ROUTES = re.compile(
    r"GET /(|config|theme\.css|manifest\.json|favicon\.ico|(assets|static|svelte)/.+)"
    r"|GET /gradio_api/(info|app_id|queue/data|heartbeat/\w+)"
    r"|POST /gradio_api/(queue/join|run/predict)"
)
# Gradio's own scripts need the two "unsafe" sources. No source names another host.
_CONTENT_SECURITY_POLICY = (
    "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'; form-action 'none'"
)


def listen(host: str, port: int) -> socket.socket:
    """Open a listening socket, or raise a `UserError` if the address cannot be used."""
    require(0 <= port < 2**16, f"--port must be from 0 to 65,535, not {port}.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise UserError(f"Cannot listen on {host}, port {port} ({cause}). Choose another --host or --port.") from None


class PlayServer:
    """The web server of the page, on a socket that is already listening."""

    def __init__(self, blocks: gr.Blocks, listener: socket.socket) -> None:
        host, port, *_ = listener.getsockname()
        self.is_private = ipaddress.ip_address(host).is_loopback
        host = f"[{host}]" if ":" in host else host
        self.address = f"http://{host}:{port}/"
        app = FastAPI(openapi_url=None)
        app.middleware("http")(_guard)
        if self.is_private:
            # Otherwise a site could point its own name at this address (DNS rebinding), and read the answers.
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost", "127.0.0.1"])
        gr.mount_gradio_app(
            app,
            blocks,
            "",
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            css=(_PAGE / "play.css").read_text(),
            head=f"<script>{(_PAGE / 'play.js').read_text()}</script>",
            footer_links=[],
            **dict.fromkeys(("run_history", "show_error", "ssr_mode", "enable_monitoring", "pwa", "mcp_server"), False),
        )
        self.server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
        # On the main thread, uvicorn would catch an interrupt, and wait for every tab to close.
        self.thread = Thread(target=self.server.run, args=[[listener]], daemon=True)

    def serve(self) -> None:
        """Print the page's address, and serve it until the process is interrupted."""
        if not self.is_private:
            log.warning("The page has no password. Whoever reaches this address can use the classifier.")
        print(f"The page is at {self.address} until you press Ctrl+C.", flush=True)
        self.thread.start()
        self.thread.join()


async def _guard(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    """Pass on only the requests that the page itself makes, and add the content security policy to their responses."""
    if (
        not _ALLOWED_ROUTES.fullmatch(f"{request.method} {request.scope['path']}")
        or "deep_link" in request.query_params
    ):
        return PlainTextResponse("There is no such page.", 404)
    if request.method == "POST":
        origin = request.headers.get("origin")
        length = int(request.headers.get("content-length", MAX_REQUEST_BYTES + 1))
        if origin is not None and origin.partition("://")[2] != request.headers.get("host"):
            return PlainTextResponse("Only the page itself may ask.", 403)
        if length > MAX_REQUEST_BYTES or "transfer-encoding" in request.headers:
            return PlainTextResponse(f"A request may have {MAX_REQUEST_BYTES // 10**6} MB.", 413)
        try:
            json.loads(await request.body(), object_hook=_refuse_files)
        except (ValueError, RecursionError):
            return PlainTextResponse("A request is JSON that names no file.", 400)
    response = await call_next(request)
    response.headers["Content-Security-Policy"] = _CONTENT_SECURITY_POLICY
    return response


def _refuse_files(value: dict[str, object]) -> None:
    """Reject a JSON object with a `path`. Gradio would read or download that, whichever field it was sent for."""
    if "path" in value:
        raise ValueError
