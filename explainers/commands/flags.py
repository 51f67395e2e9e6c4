"""Flags made from the settings' dataclasses, and dataclasses made from the flags."""

import argparse
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, Literal, NoReturn, TypeVar, get_args, get_origin

import docstring_parser
from jsonargparse import ArgumentParser, DefaultHelpFormatter, Namespace

from datamodules.messages import UserError, listed, require
from explainers.core.plugins import from_any_folder, names_a_function
from explainers.runs.folder import ResultsFolder

Settings = TypeVar("Settings")

_OF_A_LAUNCH = {"output", "input", "text", "limit", "accelerator", "precision", "batch_size", "devices", "num_nodes"}
"""Flags that a resumed run does not take over from its folder."""


class _Formatter(DefaultHelpFormatter, argparse.RawDescriptionHelpFormatter):
    pass


class Parser(ArgumentParser):
    """`--help` shows the `examples`, then the `usual` flags, and then the others in the order of their groups."""

    def __init__(
        self, *, examples: Sequence[str] = (), usual: Collection[str] = (), borrows: bool = False, **options: Any
    ) -> None:
        """A parser that `borrows` another command's flags shows only the usual ones, and requires none."""
        if examples:
            commands = "".join(f"\n  {options['prog']} {example}" for example in examples)
            options |= {"usage": "%(prog)s [flags]", "description": f"{options['description']}\n\nExamples:{commands}"}
        options.setdefault("formatter_class", _Formatter)
        super().__init__(**options)
        self.usual, self.borrows = usual, borrows
        self.usual_group = self.add_argument_group("The usual flags") if usual else None
        self.paths: set[str] = set()
        self.plugins: set[str] = set()
        self.earlier: dict[str, Any] = {}
        """Each setting's value in a run that was stored before the setting existed."""

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise UserError(f"{message}\n`{self.prog} --help` lists the flags.")

    def add_flag(self, name: str, group: Any = None, path: bool | Literal["code"] = False, **options: Any) -> None:
        """A flag that may be a `path` is stored so that it works from any folder."""
        home = self.usual_group if name in self.usual else group or self
        assert home is not None
        if self.borrows:
            options |= {"required": False, "help": options["help"] if name in self.usual else argparse.SUPPRESS}
        home.add_argument(f"--{name}", *options.pop("aliases", ()), **options)
        self.earlier.setdefault(name, options.get("default"))
        if path:
            (self.plugins if path == "code" else self.paths).add(name)

    def add_run_flags(self, presets: Iterable[str] = (), about_presets: str = "") -> None:
        self.add_argument("--config", action="config", help="A YAML file of flags, such as a folder's config.yaml.")
        self.add_flag("output", type=str | None, help="A folder for the results. The same command goes on from there.")
        if presets:
            self.add_flag("preset", choices=list(presets), default="default", help=about_presets)

    def add_settings(self, settings: type, without: Sequence[str] = ()) -> None:
        """A flag for each field that has none yet. A switch needs no value, and a sequence takes several."""
        documents = [docstring_parser.parse(one.__doc__ or "") for one in reversed(settings.__mro__)]
        helps = {parameter.arg_name: parameter.description for one in documents for parameter in one.params}
        group = self.add_argument_group(str(documents[-1].short_description).removesuffix("."))
        for field in fields(settings):
            if field.name in (*without, *self.earlier):
                continue
            options: dict[str, Any] = {"type": field.type, "default": field.default}
            if field.type is bool:
                options |= {"nargs": "?", "const": True}
            elif get_origin(field.type) is tuple:
                options = {"type": str, "nargs": "+", "default": []}
            elif lists := [one for one in get_args(field.type) if get_origin(one) is Sequence]:
                options |= {"type": get_args(lists[0])[0], "nargs": "*"}
            options |= {"help": helps[field.name], "path": field.metadata.get("path", False)}
            self.add_flag(field.name, group, **options | field.metadata.get("flag", {}))
            self.earlier[field.name] = field.metadata.get("before", field.default)

    def stored(self, flags: Namespace) -> str:
        """The flags as a file for --config."""
        flags = flags.clone()
        for name in {"devices", "num_nodes"} & {*flags.keys()}:  # They belong to a launch, not to the run.
            flags[name] = 1
        for name in self.paths | {name for name in self.plugins if names_a_function(flags[name])}:
            flags[name] = flags[name] and from_any_folder(flags[name])
        return self.dump(flags, skip_none=False)

    def parse_run(self, arguments: list[str], subcommand: str, presets: Mapping[str, Any] | None = None) -> Namespace:
        """The flags of a run. Each of these overrides those before it:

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
        flags = self.get_defaults()
        for name, value in (preset | stored | vars(typed)).items():
            if value != ():  # A flag's default spells that as an empty list.
                flags[name] = value
        try:
            self.validate(flags)
        except (TypeError, KeyError) as error:
            self.error(f"{error} It is in the config.yaml of {flags.output}.")
        return flags

    def _stored_flags(self, folder: ResultsFolder, subcommand: str, presets: Mapping[str, Any] | None) -> Any:
        """The settings of the run in a folder, if it is one of this subcommand."""
        identity = folder.read_identity()
        if identity.get("subcommand") != subcommand or not (config := folder.read_config()):
            return {}
        # A user may edit config.yaml, so run.json has the last word on the search's settings.
        searched = asdict(presets["default"]).keys() - self.paths - self.plugins if presets else set()
        self.earlier |= {name: config[name] for name in self.earlier.keys() - self.paths if name in config}
        stored = self.earlier | config | {name: identity[name] for name in searched if name in identity}
        return {name: stored[name] for name in self.earlier.keys() - _OF_A_LAUNCH if name in stored}


def named_kind(program: str, arguments: list[str], kinds: Collection[str]) -> tuple[str | None, str, list[str]]:
    """The kind of input that the first argument names, if it does, the program with that word, and the rest."""
    if arguments and arguments[0] in kinds:
        return arguments[0], f"{program} {arguments[0]}", arguments[1:]
    return None, program, arguments


def settings_of(settings: type[Settings], flags: Namespace) -> Settings:
    """A field that has no flag keeps its default."""
    return settings(**{field.name: flags[field.name] for field in fields(settings) if field.name in flags})  # type: ignore[arg-type]
