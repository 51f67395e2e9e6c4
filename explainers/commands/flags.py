"""Makes flags from the settings' dataclasses, and those dataclasses from the parsed flags."""

import argparse
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar, get_args, get_origin

import docstring_parser
from jsonargparse import ArgumentParser, DefaultHelpFormatter, Namespace

from datamodules.messages import UserError, listed, require
from explainers.core.plugins import absolute_source, names_a_function
from explainers.runs.folder import ResultsFolder

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Settings = TypeVar("Settings", bound="DataclassInstance")

_PROCESS_FLAGS = {"devices", "num_nodes", "workers"}
_LAUNCH_FLAGS = {"output", "input", "text", "limit", "accelerator", "precision", "batch_size", *_PROCESS_FLAGS}
"""The flags that may differ each time that a command is started. A resumed run does not take them from its folder."""


class _Formatter(DefaultHelpFormatter, argparse.RawDescriptionHelpFormatter):
    pass


class Parser(ArgumentParser):
    """The parser of a subcommand. Its `--help` shows the `examples`, the `usual` flags, and then the other groups."""

    def __init__(
        self, *, examples: Sequence[str] = (), usual: Collection[str] = (), wraps_command: bool = False, **options: Any
    ) -> None:
        """With `wraps_command` it takes another command's flags, shows only the usual ones, and requires none."""
        if examples:
            commands = "".join(f"\n  {options['prog']} {example}" for example in examples)
            options |= {"usage": "%(prog)s [flags]", "description": f"{options['description']}\n\nExamples:{commands}"}
        options.setdefault("formatter_class", _Formatter)
        super().__init__(**options)
        self.usual, self.wraps_command = usual, wraps_command
        self.usual_group = self.add_argument_group("The usual flags") if usual else None
        self.path_flags: set[str] = set()
        """The flags whose value may be a path."""
        self.plugin_flags: set[str] = set()
        """The flags whose value is either a built-in name or a user's function."""
        self.legacy_values: dict[str, object] = {}
        """Each setting's value in a run that was stored before the setting existed."""
        self._chosen: dict[str, Any] = {}
        """The flags of the latest run that were typed or stored."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise UserError(f"{message}\n`{self.prog} --help` lists the flags.")

    def add_flag(
        self,
        name: str,
        group: argparse._ArgumentGroup | None = None,
        path: bool | Literal["code"] = False,
        **options: Any,
    ) -> None:
        """Add a flag. If its value may be a `path`, config.yaml stores it so that it works from any folder.

        With `path="code"`, that is done only for a value that names a function.
        """
        container = self.usual_group if name in self.usual else group or self
        assert container is not None
        if self.wraps_command:
            options |= {"required": False, "help": options["help"] if name in self.usual else argparse.SUPPRESS}
        container.add_argument(f"--{name}", *options.pop("aliases", ()), **options)
        self.legacy_values.setdefault(name, options.get("default"))
        if path:
            (self.plugin_flags if path == "code" else self.path_flags).add(name)

    def add_run_flags(self, presets: Iterable[str] = (), about_presets: str = "") -> None:
        """Add --config and --output, and --preset if there are presets."""
        self.add_argument("--config", action="config", help="A YAML file of flags, such as a folder's config.yaml.")
        self.add_flag("output", type=str | None, help="A folder for the results. Repeat the command to resume.")
        if presets:
            self.add_flag("preset", choices=list(presets), default="default", help=about_presets)

    def add_settings(self, settings: type, without: Sequence[str] = ()) -> None:
        """Add a flag for each field of a dataclass that has none yet, with the help that its docstring gives.

        The flag of a boolean needs no value, and that of a sequence takes several.
        """
        docstrings = [docstring_parser.parse(base.__doc__ or "") for base in reversed(settings.__mro__)]
        helps = {
            parameter.arg_name: parameter.description for docstring in docstrings for parameter in docstring.params
        }
        group = self.add_argument_group(str(docstrings[-1].short_description).removesuffix("."))
        for field in fields(settings):
            if field.name in (*without, *self.legacy_values):
                continue
            options: dict[str, Any] = {"type": field.type, "default": field.default}
            if field.type is bool:
                options |= {"nargs": "?", "const": True}
            elif get_origin(field.type) is tuple:
                options = {"type": str, "nargs": "+", "default": []}
            elif sequences := [member for member in get_args(field.type) if get_origin(member) is Sequence]:
                options |= {"type": get_args(sequences[0])[0], "nargs": "*"}
            options |= {"help": helps[field.name], "path": field.metadata.get("path", False)}
            self.add_flag(field.name, group, **options | field.metadata.get("flag", {}))
            self.legacy_values[field.name] = field.metadata.get("before", field.default)

    def as_config(self, flags: Namespace) -> str:
        """The flags as the text of a YAML file for --config."""
        flags = flags.clone()
        for name in _PROCESS_FLAGS & {*flags.keys()}:  # A stored config must also work on a smaller machine.
            flags[name] = 1
        for name in self.path_flags | {name for name in self.plugin_flags if names_a_function(flags[name])}:
            flags[name] = flags[name] and absolute_source(flags[name])
        return self.dump(flags, skip_none=False)

    def parse_run(
        self, arguments: list[str], subcommand: str, presets: "Mapping[str, DataclassInstance] | None" = None
    ) -> Namespace:
        """Parse the flags of a run. Each of these sources overrides those before it:

        1. the defaults,
        2. the preset,
        3. the settings of the run in --output, unless another preset is named,
        4. what was typed, or given with --config.
        """
        is_printed = any(argument.startswith("--print_config") for argument in arguments)
        typed = self.parse_args(arguments, defaults=is_printed)
        stored = self._stored_flags(ResultsFolder(typed.output), subcommand, presets) if typed.get("output") else {}
        preset: dict[str, Any] = {}
        if presets:
            name = typed.get("preset") or stored.get("preset", "default")
            require(name in presets, f'There is no preset "{name}". Choose one of: {listed(presets)}.')
            preset, stored = asdict(presets[name]), stored if name == stored.get("preset") else {}
        flags, self._chosen = self.get_defaults(), stored | vars(typed)
        self._fill(flags, preset)
        try:
            self.validate(flags)
        except (TypeError, KeyError) as error:
            self.error(f"{error} It is in the config.yaml of {flags.output}.")
        return flags

    def use_preset_unless_chosen(self, flags: Namespace, name: str, preset: "DataclassInstance") -> None:
        """Change a run's flags to those of another default preset, unless a preset was typed or stored."""
        if "preset" not in self._chosen:
            self._fill(flags, asdict(preset) | {"preset": name})

    def _fill(self, flags: Namespace, preset: dict[str, Any]) -> None:
        for name, value in (preset | self._chosen).items():
            if value != ():  # A preset's empty tuple is left as the flag's default, an empty list.
                flags[name] = value

    def _stored_flags(
        self, folder: ResultsFolder, subcommand: str, presets: "Mapping[str, DataclassInstance] | None"
    ) -> dict[str, Any]:
        """The settings of the run in a folder. They are empty unless it is a run of this subcommand."""
        identity = folder.read_identity()
        if identity.get("subcommand") != subcommand or not (config := folder.read_config()):
            return {}
        # A user may edit config.yaml, so run.json has the last word on the search's settings.
        search_settings = asdict(presets["default"]).keys() - self.path_flags - self.plugin_flags if presets else set()
        self.legacy_values |= {
            name: config[name] for name in self.legacy_values.keys() - self.path_flags if name in config
        }
        stored = self.legacy_values | config | {name: identity[name] for name in search_settings if name in identity}
        return {name: stored[name] for name in self.legacy_values.keys() - _LAUNCH_FLAGS if name in stored}


def named_kind(program: str, arguments: list[str], kinds: Collection[str]) -> tuple[str | None, str, list[str]]:
    """Split off the first argument if it names a kind of input.

    Returns the kind or None, the program's name with that word added, and the remaining arguments.
    """
    if arguments and arguments[0] in kinds:
        return arguments[0], f"{program} {arguments[0]}", arguments[1:]
    return None, program, arguments


def settings_of(settings: type[Settings], flags: Namespace) -> Settings:
    """A settings dataclass, filled from the flags. A field that has no flag keeps its default."""
    return settings(**{field.name: flags[field.name] for field in fields(settings) if field.name in flags})
