"""What `play` does for every kind of input: its flags, its examples and its server."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jsonargparse import Namespace

from datamodules.messages import require
from explainers.commands.flags import Parser, settings_of
from explainers.core.classes import target_index
from explainers.core.engine import Row
from explainers.core.plugins import import_extra
from explainers.core.runtime.hardware import Hardware
from explainers.runs.selection import Selection

if TYPE_CHECKING:
    from explainers.play.player import Player
    from explainers.play.server import Site

NO_LABELS = ["target_from_label"]
"""The fields of `Selection` that `play` has no flags for, as an edited input has no label."""


def play_parser(program: str, what: str, examples: Sequence[str], usual: str, presets: Iterable[str] = ()) -> Parser:
    about = f"Serve a page for trying {what}: change the input, and see its probabilities and counterfactuals."
    parser = Parser(prog=program, description=about, examples=examples, usual=f"{usual} output host port".split())
    parser.add_argument("--config", action="config", help="A YAML file of flags.")
    parser.add_flag("output", type=str, default="out/play", help="Each save makes a new results folder in this one.")
    parser.add_flag("host", type=str, default="127.0.0.1", help="The address to listen on. The page has no password.")
    parser.add_flag("port", type=int, default=7860, help="0 takes any that is free.")
    if presets:
        parser.add_flag("preset", choices=list(presets), default="default", help="The search's settings.")
    return parser


def site_for(flags: Namespace, rows: Sequence[Row], load: Callable[[Hardware], "Player[Any]"]) -> "Site":
    """The `rows` are the page's examples. Models load only once the flags are sound and the port is ours."""
    selection, hardware = settings_of(Selection, flags), settings_of(Hardware, flags)
    output = Path(flags.output).expanduser()
    require(not output.is_file(), f"--output {output} is a file. Name a folder.")
    import_extra("gradio", "play", "The page")
    from explainers.kinds import save_results
    from explainers.play.actions import Actions
    from explainers.play.layout import Layout
    from explainers.play.server import Site, listen

    with listen(flags.host, flags.port) as listener:
        player = load(hardware)
        classes = player.engine.classes
        selection.check(rows, classes)
        chosen = selection.choose(rows, classes, player.engine.probabilities, player.engine.decision, flags.seed)
        actions = Actions(player, [rows[place] for place in chosen], output, save_results)
        return Site(Layout(actions, target_index(selection.target, classes)).blocks, listener.dup())
