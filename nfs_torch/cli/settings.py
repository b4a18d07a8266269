"""From the command line and a user's YAML files, through Hydra's groups, to forecasters.

Later sources win: ``conf/``, the options chosen from a ``--config-dir``, the ``--config`` file, and
then flags and ``key=value`` settings.
"""

import argparse
import os
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import yaml

from nfs_torch.cli.composing import PLACES, SWEPT, composed, hydra_settings, read_config
from nfs_torch.cli.drafts import OWN, change, copied, resolved, without_own
from nfs_torch.cli.interpolation import interpolated
from nfs_torch.cli.overrides import parse_setting
from nfs_torch.cli.schema import assign, validate
from nfs_torch.cli.source import SOURCE_KEYS, Source, is_of_source
from nfs_torch.cli.trust import trust_named
from nfs_torch.cli.yaml_files import settings_text
from nfs_torch.data import RECORDS
from nfs_torch.devices import resolve_device
from nfs_torch.forecaster import Forecaster
from nfs_torch.learning.ranks import may_be_follower
from nfs_torch.presets import (
    CONF,
    GROUPS,
    SHORT_KEYS,
    Config,
    files_in,
    instantiate,
    is_outside_model,
    make_estimator,
    options,
    preset_settings,
    registered,
    settings_of,
    target_named,
)

COMMAND_DEFAULTS = {
    name: yaml.safe_load((CONF / f"{name}.yaml").read_text()) for name in ("benchmark", "sweep")
}
_OF_A_COMMAND = {"jobs", *(key for own in COMMAND_DEFAULTS.values() for key in own)}
_FOLDER = "NFS_RUN_FOLDER"  # tells the processes that share a fit, whose ${now:...} is later


@dataclass
class Request:
    """What the user asked for.

    Attributes:
        source: The data.
        choices: The option chosen in some of the groups.
        values: Other settings by their dotted keys.
        launcher: The settings that say where the work runs: Hydra's own, and ``jobs``.
        folders: The user's own config folders.
        hydra: The settings of Hydra's that name the run folder or describe a sweep.
    """

    source: Source
    choices: dict[str, Any]
    values: dict[str, Any]
    launcher: list[str] = field(default_factory=list)
    folders: tuple[Path, ...] = ()
    hydra: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def parse(
        cls, arguments: argparse.Namespace, divert: Callable[..., bool] = lambda *_: False
    ) -> "Request":
        """Read the files, the flags and those settings that ``divert`` leaves."""
        request = cls._parse(arguments, {}, divert)
        if request.folders:
            composed.cache_clear()  # their files may have changed since an earlier command
        if first := request.of_command():  # the user's options name the data, or the like
            request = cls._parse(arguments, first, divert)
        request.source.data = request.source.data or ["fulda"]
        request.name_folder(arguments)
        return request

    @classmethod
    def _parse(
        cls, arguments: argparse.Namespace, first: Config, divert: Callable[..., bool]
    ) -> "Request":
        request = cls(Source(), {}, {})
        for folder in getattr(arguments, "config_dir", []):
            if not (folder := Path(folder).expanduser().absolute()).is_dir():
                raise ValueError(f"the --config-dir {folder} is not a folder")
            request.folders += (folder,)
        request._take_all(first)
        if name := getattr(arguments, "config_name", None):
            request.read(request._find(name))
        if arguments.config:
            request.read(Path(arguments.config).expanduser())
        swept = {key: value for key, value in request.hydra.items() if key.startswith(SWEPT)}
        swept = swept if getattr(arguments, "command", None) == "sweep" else {}
        settings = [f"{key.removeprefix(SWEPT)}={value}" for key, value in swept.items()]
        for setting in (*settings, *request.take(arguments)):
            if not divert(setting, request.options):
                request.set(*parse_setting(setting))
        return request

    def take(self, arguments: argparse.Namespace) -> list[str]:
        """Take the flags, and the settings for the data and the launcher. Return the others.

        Code that one of those names may be built, since the user typed it.
        """
        others: list[str] = []
        for setting in self.source.take(arguments):
            key, _, value = setting.lstrip("+").partition("=")
            if key in PLACES:
                self.hydra[key] = value
            elif key.startswith(("hydra/", "hydra.")) or key == "jobs":
                (self.launcher if getattr(arguments, "can_launch", 0) else others).append(setting)
            else:
                trust_named(setting)
                others.append(setting)
        return others

    def require_device(self, name: str) -> None:
        """Refuse at once a device that is missing, unless the work runs elsewhere."""
        if all(setting.startswith("jobs=") for setting in self.launcher):
            resolve_device(name, work=0)

    def options(self, group: str) -> list[str]:
        """The names in a group, the user's own included; none if the key is no group."""
        if group.startswith("hydra") or not re.fullmatch(r"\w[\w/-]*", group):
            return []
        own = {path.stem for folder in self.folders for path in (folder / group).glob("*.yaml")}
        return sorted({*own, *(options(group) if group in GROUPS else ())})

    def set(self, key: str, value: Any) -> None:
        """Change one setting. Choosing another option drops what was set for the last one."""
        if key == "features" and isinstance(value, list):  # a chain, as in Python
            self.set(key, "lags")
            key = "features.steps"
        if key == "model._target_" and self.values.get(key, value) != value:
            self.values = {k: v for k, v in self.values.items() if not k.startswith("model.")}
        if not (known := self.options(key)):
            self.values[SHORT_KEYS.get(key, key)] = (
                None if (key, value) == ("transform", "none") else value
            )
            return
        value = "none" if value is None and "none" in known else value
        several = isinstance(value, list) and (key == "callbacks" or key not in GROUPS)
        for name in value if several else [value]:
            if name not in known and not (key == "model" and "." in str(name)):
                raise ValueError(f"unknown {key} {name!r}; choose from {', '.join(known)}")
        if self.choices.get(key, self.values.get(f"{key}.name", value)) != value:
            stale = (key, "learner", "search") if key == "model" else (key,)
            self.values = {k: v for k, v in self.values.items() if k.split(".")[0] not in stale}
            self.choices = {k: v for k, v in self.choices.items() if k not in stale}
        self.choices[key] = value

    def choosing(self, choices: Mapping[str, Any]) -> "Request":
        """A request with these options in place of its own, and no settings but classes."""
        targets = {k: v for k, v in self.values.items() if k.endswith("._target_")}
        other = replace(self, choices={**self.choices, **choices}, values={})
        for key, value in choices.items():
            other.set(key, value)
        other.values |= {k: v for k, v in targets.items() if k.split(".")[0] not in choices}
        return other

    def compose(self) -> Config:
        """The whole configuration. Each group holds its ``name`` and all of its arguments."""
        return resolved(self.draft())

    def draft(self, later: Any = None, is_strict: bool = True) -> Config:
        """The configuration with its interpolations, and the keys that only they refer to.

        Args:
            later: The settings that :func:`change` is going to make, which may refer to such keys.
            is_strict: Whether a key in the user's options must be one that this model has.
        """
        config, chosen = self._chosen(self.choices)
        target = self.values.get("model._target_", config["model"].get("_target_"))
        if (is_outside := is_outside_model(target_named(target))) and "learner" not in chosen:
            config, _ = self._chosen(self.choices | {"learner": "network"})
        config = {key: value for key, value in config.items() if not _is_of_command(key)}
        for group in GROUPS:
            config[group] |= _defaults(config[group], group == "model") | config[group]
        own = set(re.findall(r"\$\{\s*([\w-]+)", repr([config, self.values, self.hydra, later])))
        for group in {group.split("/")[0] for group in chosen}.difference(GROUPS, own):
            own.add(group)
            if idle := [k for k in config.get(group, ()) if k in config or _is_of_command(k)]:
                raise ValueError(
                    f"{group}.{idle[0]} has no effect; to set {idle[0]}, start the option's file "
                    "with the line '# @package _global_'"
                )
        own -= set(composed(CONF, (), ()).config) if own else set()
        config[OWN] = {key: config.pop(key) for key in own if key in config}
        if self.folders:
            kept = config.pop(OWN)
            validate(config, is_strict)
            config[OWN] = kept
        first = {"model._target_": target} if "model._target_" in self.values else {}
        for key, value in (first | self.values).items():
            if key.split(".")[0] in own:
                config[OWN].setdefault(key.split(".")[0], None)
            change(config, key, value)
        name = config["model"].get("name")
        if name is None or (is_outside and name in files_in("model")):  # the preset is replaced
            config["model"]["name"], config["search"] = target, []
        return config

    def _chosen(self, choices: dict[str, Any]) -> tuple[Config, Any]:
        """The settings of these options, and the groups whose option is not the default."""
        model = choices.get("model")
        preset = preset_settings(model) if model in options("model") else {}
        named = {k: v for k, v in preset.items() if k in GROUPS and isinstance(v, str)}
        picked = named | choices | ({"model": preset["model"]} if preset else {})
        outside = {g: registered(g)[n] for g, n in picked.items() if _is_registered(g, n)}
        if model and model not in self.options("model"):
            outside["model"] = {"_target_": model}
        in_files = {g: f"[{','.join(n)}]" if isinstance(n, list) else n for g, n in picked.items()}
        in_files = {g: name for g, name in in_files.items() if g not in outside}
        found = composed(CONF, self.folders, tuple(sorted(in_files.items())))
        config = copied(found.config) | outside | ({"search": []} if "model" in outside else {})
        for group in GROUPS:
            name = choices.get(group) or picked.get(group) or found.names.get(group)
            config[group] = {"name": name} | (config.get(group) or {})
        for key, value in preset.items():
            if key not in named and key.split(".")[0] not in {*choices} - {"model"}:
                assign(config, key, value)
        return config, found.chosen | set(picked)

    def of_command(self) -> Config:
        """What the user's options set for the command as a whole, such as the data."""
        config = self._chosen(self.choices)[0] if self.folders else {}
        return {key: value for key, value in config.items() if _is_of_command(key)}

    def read(self, path: Path, reading: tuple[Path, ...] = ()) -> None:
        """Take the settings of a YAML file, and of those in its ``defaults`` list."""
        if path.resolve() in reading:
            raise ValueError(f"{path} includes itself through its defaults")
        settings = read_config(path)
        if not isinstance(defaults := settings.pop("defaults", []), list):
            raise ValueError(f"{path}: defaults must be a list, with a dash before each entry")
        if defaults and path.absolute().parent not in self.folders:
            self.folders += (path.absolute().parent,)
        for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
            if entry == "_self_":
                self._take_all(settings)
            elif isinstance(entry, dict):
                for words, option in entry.items():
                    group = words.split()[-1].lstrip("/")
                    if not self.options(group):
                        raise ValueError(f"{path}: defaults names {group!r}, which is no group")
                    is_missing = "optional" in words.split() and option not in self.options(group)
                    if option is not None and not is_missing:
                        self.set(group, option)
            elif entry != "train":  # the package's own defaults, which always come first
                self.read(self._find(str(entry)), (*reading, path.resolve()))

    def _take_all(self, settings: Config) -> None:
        for key, value in settings.items():
            if value is None and key in SOURCE_KEYS:
                continue
            if self.source.set(key, value):
                continue
            if key.split(".")[0] == "hydra":
                self.hydra |= hydra_settings(value, key)
            elif key == "jobs":
                self.launcher.append(f"jobs={'null' if value is None else value}")
            elif self.options(key) and isinstance(value, dict):
                # A run's own file is whole, so it needs no folder that its options came from.
                is_whole = "_target_" in value or key in ("trainer", "callbacks")
                if "name" in value and (value["name"] in self.options(key) or not is_whole):
                    self.set(key, value.pop("name"))
                first = sorted(value, key=lambda name: name != "_target_")
                self.values |= {f"{key}.{name}": value[name] for name in first}
            else:
                self.set(key, value)

    def _find(self, name: str) -> Path:
        for folder in self.folders:
            if (path := folder / f"{name.removesuffix('.yaml')}.yaml").is_file():
                return path
        raise ValueError(f"no --config-dir holds the config {name!r}")

    def name_folder(self, arguments: argparse.Namespace) -> None:
        """Give ``--out``, if it is unset, the folder that Hydra's settings name."""
        places = [str(self.hydra[key]) for key in PLACES if self.hydra.get(key)]
        if places and not arguments.out:
            if not (may_be_follower() and _FOLDER in os.environ):
                pattern = places[-1 if arguments.command == "sweep" else 0]
                os.environ[_FOLDER] = self._interpolated_folder(pattern, arguments)
            arguments.out = os.environ[_FOLDER]

    def _interpolated_folder(self, pattern: str, arguments: argparse.Namespace) -> str:
        config = self.choosing({}).draft(self.values)
        for key, value in self.values.items():
            with suppress(ValueError):  # a setting of another model, or of the command
                change(config, key, value)
        typed = sorted(s for s in arguments.settings if not s.startswith(("hydra", *SOURCE_KEYS)))
        job = {"name": arguments.command, "override_dirname": ",".join(typed).replace("$", "")}
        whole = self.values | config | config[OWN] | {"hydra": {"job": job, "dir": pattern}}
        return interpolated(whole, ["hydra"])["hydra"]["dir"]


def _is_of_command(key: str) -> bool:
    return key in _OF_A_COMMAND or key.startswith("hydra.") or is_of_source(key)


def _is_registered(group: str, name: Any) -> bool:
    return (
        group != "model"
        and isinstance(name, str)
        and (name in registered(group) and name not in files_in(group))
    )


def build(config: Config, source: Source) -> Forecaster:
    """The forecaster that a configuration describes."""
    keys = [f.name for f in fields(Forecaster) if f.name in config and f.name != "model"]
    settings: Config = {key: instantiate(config[key]) for key in keys} | {"reading": source.read}
    return Forecaster(make_estimator(config), source.target, inputs=source.inputs, **settings)


def as_yaml(config: Config, source: Source) -> str:
    """The text of a run's ``config.yaml``, which ``--config`` takes back."""
    paths = [_lasting_name(name) for name in source.data]
    return settings_text(asdict(source) | {"data": paths} | config)


def show_config(draft: Config, source: Source, resolve: bool, **more: Any) -> None:
    """Print a configuration, as ``--cfg job`` asks."""
    config = resolved(draft) if resolve else without_own(draft) | draft[OWN]
    print(as_yaml(more | config, source), end="")


def _lasting_name(name: str) -> str:
    """What ``--data`` needs to find the same data from any folder."""
    path = Path(name).expanduser()
    is_built_in = name in RECORDS and not path.is_file()  # though a run folder may have its name
    return name if is_built_in or not path.exists() else str(path.resolve())


def _defaults(node: Config, is_model: bool) -> Config:
    """The defaults of one of the package's classes, so that YAML files need not repeat them."""
    if not str(node.get("_target_")).startswith(("nfs_torch.", "learner:", "step:")):
        return {}
    return {
        p.name: list(p.default) if isinstance(p.default, tuple) else p.default
        for p in settings_of(target_named(node["_target_"]), is_model).values()
        if isinstance(p.default, str | int | float | tuple | None)
    }
