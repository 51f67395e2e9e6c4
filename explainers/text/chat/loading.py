"""Loads the language model that a flag names."""

import os

from explainers.core.runtime.hardware import Hardware
from explainers.text.chat.local import LocalChat
from explainers.text.chat.messages import TIMEOUT, Chat, ServerOptions, check_address, names_a_server
from explainers.text.chat.server import ServerChat


def load_chat(
    source: str | os.PathLike[str],
    model: str | None,
    flag: str,
    hardware: Hardware,
    options: ServerOptions | None = None,
    timeout: float = TIMEOUT,
) -> Chat:
    """The language model at `source`: a client if that is a server's URL, and otherwise a model on this machine."""
    check_address(source, model, flag)
    if names_a_server(source):
        return ServerChat(str(source), model or "", flag, timeout, options)
    return LocalChat(source, flag, hardware)
