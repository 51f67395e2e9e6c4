"""The entry point of explain.py and counterfoil-explain."""

import argparse
import atexit
import gc
import sys
from functools import partial
from importlib import import_module

from datamodules.messages import command_line_messages
from explainers.runs.workers import repeated_by_workers

SUBCOMMANDS = {
    "text": "find the few word changes that flip a text classifier",
    "image": "find a small change to each image that flips an image classifier",
    "table": "find the fewest changes to each row of a table that flip a classifier",
    "audit": "find where a classifier of texts, images or rows flips although the meaning stays",
    "compare": "give a results folder's inputs and counterfactuals to another model",
    "precedents": "find the training rows behind a results folder's mistakes, and the doubtful labels",
    "play": "serve a page for trying texts, images or rows",
    "evaluate": "measure the quality of a results folder",
    "report": "rebuild a results folder's report.html",
    "export": "write a results folder as a CSV, Excel or Parquet table",
    "fetch": "download every model that a run will need, for nodes without internet",
    "tune": "search for the text search's best settings, and test what each contributes",
}


def main(arguments: list[str] | None = None) -> None:
    """Run the subcommand that the first argument names. Only that subcommand's module is imported."""
    if arguments is None:
        # This is our own process, so we may collect garbage less often. Importing torch and transformers makes a
        # million objects that are never freed.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        arguments = sys.argv[1:]
    parser = argparse.ArgumentParser(description="Find the smallest change that makes a classifier answer differently.")
    subcommands = parser.add_subparsers(dest="subcommand", required=True)
    for name, purpose in SUBCOMMANDS.items():
        subcommands.add_parser(name, help=purpose)
    name = parser.parse_args(arguments[:1]).subcommand
    command = partial(import_module(f"explainers.commands.{name}").main, f"{parser.prog} {name}", arguments[1:])
    with command_line_messages(), repeated_by_workers(command):
        command()
