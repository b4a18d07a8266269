"""From the command line and a user's YAML file, through Hydra's groups, to forecasters.

Later sources win: ``conf/``, then the ``--config`` file, then flags and ``key=value`` settings.
"""

import argparse
import difflib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from functools import cache
from pathlib import Path
from typing import Any

from hydra import compose, initialize_config_dir
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException
from omegaconf import OmegaConf

from nfs_torch.checks import require_limit
from nfs_torch.cli.source import SOURCE_KEYS, Source
from nfs_torch.cli.yaml_files import read_settings, settings_text
from nfs_torch.data import RECORDS
from nfs_torch.devices import resolve_device
from nfs_torch.forecaster import Forecaster
from nfs_torch.presets import (
    CONF,
    GROUPS,
    SHORT_KEYS,
    TRUSTED,
    Config,
    arguments_of,
    files_in,
    instantiate,
    make_estimator,
    options,
    preset_settings,
    registered,
    target_named,
    targets_in,
)

_OPEN = ("lags", "model.layers", "learner.constants")  # mappings with keys of the user's choice
_SET_ELSEWHERE = ("learner", "head", "loss", "threshold", "device", "random_state")


@dataclass
class Request:
    """What the user asked for.

    Attributes:
        source: The data.
        choices: The option chosen in some of the groups.
        values: Other settings by their dotted keys.
        launcher: The settings that say where the work runs: Hydra's own, and ``jobs``.
    """

    source: Source
    choices: dict[str, str]
    values: dict[str, Any]
    launcher: list[str] = field(default_factory=list)

    @classmethod
    def parse(
        cls, arguments: argparse.Namespace, divert: Callable[[str], bool] = lambda setting: False
    ) -> "Request":
        """Read the ``--config`` file, the flags and those settings that ``divert`` leaves."""
        request = cls(Source(), {}, {})
        if arguments.config:
            request.read(Path(arguments.config).expanduser())
        for setting in request.take(arguments):
            if not divert(setting):
                request.set(*parse_setting(setting))
        if not request.source.data:
            request.source.data = ["fulda"]
        return request

    def take(self, arguments: argparse.Namespace) -> list[str]:
        """Take the flags, and the settings for the data and the launcher. Return the others.

        Code that one of those names as a ``_target_`` may be built, since the user typed it.
        """
        others = self.source.take(arguments)
        if getattr(arguments, "can_launch", False):
            self.launcher += [
                s for s in others if s.lstrip("+").startswith(("hydra/", "hydra.", "jobs="))
            ]
        for setting in (setting for setting in others if "_target_" in setting):
            with suppress(ValueError):  # a sweep over outside classes needs --import
                TRUSTED.update(targets_in(*parse_setting(setting)))
        return [setting for setting in others if setting not in self.launcher]

    def require_device(self, name: str) -> None:
        """Refuse at once a device that is missing, unless the work runs elsewhere."""
        if all(setting.startswith("jobs=") for setting in self.launcher):
            resolve_device(name, work=0)

    def set(self, key: str, value: Any) -> None:
        """Change one setting. Choosing another option drops what was set for the last one."""
        if key == "features" and isinstance(value, list):  # a chain, as in Python
            self.set(key, "lags")
            key = "features.steps"
        if key not in GROUPS:
            self.values[SHORT_KEYS.get(key, key)] = (
                None if (key, value) == ("transform", "none") else value
            )
            return
        if value not in options(key):
            raise ValueError(f"unknown {key} {value!r}; choose from {', '.join(options(key))}")
        if self.choices.get(key, value) != value:
            stale = (key, "learner", "search") if key == "model" else (key,)
            self.values = {k: v for k, v in self.values.items() if k.split(".")[0] not in stale}
            self.choices = {k: v for k, v in self.choices.items() if k not in stale}
        self.choices[key] = value

    def compose(self) -> Config:
        """The whole configuration. Each group holds its ``name`` and all of its arguments."""
        preset = preset_settings(self.choices.get("model", "tsk"))
        named = {k: v for k, v in preset.items() if k in GROUPS and isinstance(v, str)}
        choices = named | self.choices | {"model": preset["model"]}
        outside = {g: name for g, name in choices.items() if name not in files_in(g)}
        in_files = tuple(item for item in choices.items() if item[0] not in outside)
        config, names = map(copied, _composed(CONF, in_files))
        config |= {group: registered(group)[name] for group, name in outside.items()}
        names |= outside
        for group in GROUPS:
            if isinstance(config.get(group), dict):
                given = config[group]
                config[group] = {"name": names.get(group)} | given | _defaults(given) | given
        overruled = [group for group in self.choices if group != "model"]
        own = {
            k: v for k, v in preset.items() if k not in named and k.split(".")[0] not in overruled
        }
        for key, value in (*own.items(), *self.values.items()):
            assign(config, key, value)
        return config

    def read(self, path: Path) -> None:
        """Take the settings of a YAML file."""
        typed, literal = read_settings(path)
        for key, value in typed.items():
            if value is None and key in SOURCE_KEYS:
                continue
            if self.source.set(str(key), literal.get(key)):
                continue
            if key == "jobs":
                self.launcher.append(f"jobs={'null' if value is None else value}")
                continue
            if key in GROUPS and isinstance(value, dict):
                if "name" in value:
                    self.set(key, value.pop("name"))
                self.values |= {f"{key}.{name}": item for name, item in value.items()}
            else:
                self.set(str(key), value)


def parse_override(text: str) -> Override:
    """A setting in Hydra's grammar."""
    try:
        return OverridesParser.create().parse_override(text)
    except HydraException:
        raise ValueError(f"cannot read the setting {text!r}; quote unusual text") from None


def parse_setting(text: str) -> tuple[str, Any]:
    """The key and the one value of ``key=value``."""
    override = parse_override(text)
    if override.is_sweep_override() or override.is_delete():
        raise ValueError(f"{text!r} must give one value; write a list as [a,b], or use nfs sweep")
    return override.key_or_group, override.value()


def assign(config: Config, key: str, value: Any) -> None:
    """Set a dotted key, refusing a misspelt one and a value of the wrong kind."""
    key = SHORT_KEYS.get(key, key)
    *path, last = key.split(".")
    is_open = any(key.startswith(f"{prefix}.") for prefix in _OPEN)
    if key not in (known := set(_keys(config))) and not is_open:
        if key in ("head.threshold", "head.loss"):
            heads = "exceedance" if last == "threshold" else "point or exceedance"
            raise ValueError(f"unknown setting {last!r} for this head; it needs head={heads}")
        endings = [name for name in known if name.endswith(f".{last}") or name == last]
        close = endings or difflib.get_close_matches(key, known, 1)
        raise ValueError(
            f"unknown setting {key!r}" + (f"; did you mean {close[0]!r}?" if close else "")
        )
    if path == ["lags"] and not isinstance(config["lags"], dict):
        config["lags"] = {"others": config["lags"]}
    for name in path:
        if not isinstance(config.get(name), dict):
            config[name] = {}
        config = config[name]
    old = config.get(last)
    if (key, value) == ("fold", "all"):
        raise ValueError("fold=all is for nfs train; a sweep lists its folds, as in fold=0,1,2")
    if (isinstance(old, bool) or last == "known_weather") and not isinstance(value, bool | None):
        raise ValueError(f"{key} must be true or false, got {value!r}")
    if type(old) in (int, float) and isinstance(value, str):
        if not value.isdecimal():  # Hydra's grammar takes 010 for text
            raise ValueError(f"{key} must be a number, got {value!r}")
        value = int(value)
    if path != ["lags"]:  # whose keys are columns
        require_limit(last, value)
    config[last] = value


def copied(value: Any) -> Any:
    """A copy of nested settings, in a quarter of ``deepcopy``'s time."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value


def changed(config: Config, changes: Mapping[str, Any]) -> Config:
    """A copy of a configuration with some dotted keys set."""
    config = copied(config)
    for key, value in changes.items():
        assign(config, key, value)
    return config


def changed_where_known(
    configs: Mapping[str, Config], changes: Mapping[str, Any]
) -> dict[str, Config]:
    """Several configurations, each with the keys set that it has. Every key must suit one."""
    configs = dict(configs)
    for key, value in changes.items():
        errors = []
        for name, config in configs.items():
            try:
                configs[name] = changed(config, {key: value})
            except ValueError as error:
                errors.append(error)
        if len(errors) == len(configs):
            raise errors[0]
    return configs


def build(config: Config, source: Source) -> Forecaster:
    """The forecaster that a configuration describes."""
    keys = [f.name for f in fields(Forecaster) if f.name in config and f.name != "model"]
    settings: Config = {key: instantiate(config[key]) for key in keys} | {"reading": source.read}
    return Forecaster(make_estimator(config), source.target, inputs=source.inputs, **settings)


def as_yaml(config: Config, source: Source) -> str:
    """The text of a run's ``config.yaml``, which ``--config`` takes back."""
    paths = [_lasting_name(name) for name in source.data]
    return settings_text(asdict(source) | {"data": paths} | config)


def _lasting_name(name: str) -> str:
    """What ``--data`` needs to find the same data from any folder."""
    path = Path(name).expanduser()
    is_built_in = name in RECORDS and not path.is_file()  # though a run folder may have its name
    return name if is_built_in or not path.exists() else str(path.resolve())


@cache
def _composed(folder: Path, choices: tuple[tuple[str, str], ...]) -> tuple[Config, dict[str, str]]:
    """What Hydra composes from these choices, and its option in every group."""
    with initialize_config_dir(str(folder), version_base="1.3"):
        composed = compose(
            "train", [f"{g}={name}" for g, name in choices], return_hydra_config=True
        )
    own = OmegaConf.masked_copy(composed, [str(key) for key in composed if key != "hydra"])
    config: Any = OmegaConf.to_container(own, resolve=True)
    return config, dict(composed.hydra.runtime.choices)


def _defaults(node: Config) -> Config:
    """A class's own defaults, so that YAML files need not repeat them."""
    if "_target_" not in node:
        return {}
    parameters = arguments_of(target_named(node["_target_"])).values()
    return {
        p.name: list(p.default) if isinstance(p.default, tuple) else p.default
        for p in parameters
        if isinstance(p.default, str | int | float | tuple | None) and p.name not in _SET_ELSEWHERE
    }


def _keys(config: Config, prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")
