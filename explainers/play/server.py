"""Serves the page, and none of the rest that a Gradio app would: its files, uploads, proxy and remote calls."""

import ipaddress
import json
import re
import socket
from collections.abc import Awaitable, Callable
from pathlib import Path
from threading import Thread
from typing import Any

import gradio as gr
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import PlainTextResponse

from datamodules.messages import UserError, log, require

MOST_BYTES = 30_000_000
"""Of one request."""

_ROUTES = re.compile(
    r"GET /(|config|theme\.css|manifest\.json|favicon\.ico|(assets|static|svelte)/.+)"
    r"|GET /gradio_api/(info|queue/data|heartbeat/\w+)"
    r"|POST /gradio_api/queue/join"
)
# Gradio's own scripts need the two "unsafe" sources. No source names another host.
_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'; form-action 'none'"


def listen(host: str, port: int) -> socket.socket:
    require(0 <= port < 2**16, f"--port must be from 0 to 65,535, not {port}.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise UserError(f"Cannot listen on {host}, port {port} ({cause}). Choose another --host or --port.") from None


class PlayServer:
    def __init__(self, blocks: gr.Blocks, listener: socket.socket) -> None:
        host, port, *_ = listener.getsockname()
        self.is_private = ipaddress.ip_address(host).is_loopback
        host = f"[{host}]" if ":" in host else host
        self.address = f"http://{host}:{port}/"
        app = FastAPI(openapi_url=None)
        app.middleware("http")(_guard)
        if self.is_private:  # Or a site could give its own name this address, and read the answers.
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost", "127.0.0.1"])
        gr.mount_gradio_app(
            app,
            blocks,
            "",
            theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            css=(Path(__file__).parent / "page" / "play.css").read_text(),
            footer_links=[],
            **dict.fromkeys(("run_history", "show_error", "ssr_mode", "enable_monitoring", "pwa", "mcp_server"), False),
        )
        self.server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
        # On the main thread it would catch an interrupt, and wait for every tab to close.
        self.thread = Thread(target=self.server.run, args=[[listener]], daemon=True)

    def serve(self) -> None:
        """Until an interrupt."""
        if not self.is_private:
            log.warning("The page has no password. Whoever reaches this address can use the classifier.")
        print(f"The page is at {self.address} until you press Ctrl+C.", flush=True)
        self.thread.start()
        self.thread.join()


async def _guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    if not _ROUTES.fullmatch(f"{request.method} {request.scope['path']}") or "deep_link" in request.query_params:
        return PlainTextResponse("There is no such page.", 404)
    if request.method == "POST":
        origin, length = request.headers.get("origin"), int(request.headers.get("content-length", MOST_BYTES + 1))
        if origin is not None and origin.partition("://")[2] != request.headers.get("host"):
            return PlainTextResponse("Only the page itself may ask.", 403)
        if length > MOST_BYTES or "transfer-encoding" in request.headers:
            return PlainTextResponse(f"A request may have {MOST_BYTES // 10**6} MB.", 413)
        try:
            json.loads(await request.body(), object_hook=_refuse_files)
        except (ValueError, RecursionError):
            return PlainTextResponse("A request is JSON that names no file.", 400)
    response = await answer(request)
    response.headers["Content-Security-Policy"] = _POLICY
    return response


def _refuse_files(value: dict[str, Any]) -> None:
    """Gradio reads or downloads what the `path` of an object names, whichever field it was sent for."""
    if "path" in value:
        raise ValueError
