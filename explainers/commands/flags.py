"""Flags made from the settings' dataclasses, and dataclasses made from the flags."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, NoReturn, TypeVar, get_origin

import docstring_parser
from jsonargparse import ArgumentParser, Namespace

from datamodules.messages import UserError

Settings = TypeVar("Settings")


class Parser(ArgumentParser):
    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        raise UserError(f"{message}\n`{self.prog} --help` lists the flags.")

    def add_run_flags(self, presets: Iterable[str], about_presets: str) -> None:
        add = self.add_argument
        add("--config", action="config", help="A YAML file of these flags, such as a results folder's config.yaml.")
        add("--output", type=str | None, help="A folder for the results. The same command again goes on from there.")
        add("--preset", choices=list(presets), default="default", help=about_presets)

    def stored(self, flags: Namespace, paths: Iterable[str]) -> str:
        """The flags as a file for --config. Those of `paths` that name a file are made to work from any folder."""
        flags = flags.clone()
        for name in {"devices", "num_nodes"} & {*flags.keys()}:  # They belong to a launch, not to the run.
            flags[name] = 1
        for name in paths:
            if flags[name] and (path := Path(flags[name]).expanduser()).exists():
                flags[name] = str(path.absolute())
        return self.dump(flags, skip_none=False)

    def add_settings(self, settings: type, without: Sequence[str] = ()) -> None:
        """A flag for each field. A switch needs no value, and a tuple takes several."""
        documentation = docstring_parser.parse(settings.__doc__ or "")
        helps = {parameter.arg_name: parameter.description for parameter in documentation.params}
        group = self.add_argument_group(str(documentation.short_description).removesuffix("."))
        for field in (field for field in fields(settings) if field.name not in without):
            options: dict[str, Any] = {"type": field.type, "default": field.default}
            if field.type is bool:
                options |= {"nargs": "?", "const": True}
            elif get_origin(field.type) is tuple:
                options = {"type": str, "nargs": "+", "default": []}
            group.add_argument(f"--{field.name}", help=helps[field.name], **options)

    def parse_with_presets(self, arguments: list[str], presets: Mapping[str, Any]) -> Namespace:
        """The chosen preset gives the defaults, so any flag or config key overrides it."""
        preset = self.parse_args(arguments).preset
        self.set_defaults({name: value for name, value in asdict(presets[preset]).items() if value != ()})
        return self.parse_args(arguments)


def settings_of(settings: type[Settings], flags: Namespace) -> Settings:
    return settings(**{field.name: flags[field.name] for field in fields(settings)})  # type: ignore[arg-type]
