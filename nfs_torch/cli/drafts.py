"""Drafts: configurations that may still be changed, since nothing in them is interpolated yet."""

from collections.abc import Mapping
from typing import Any

from nfs_torch.cli.interpolation import interpolated
from nfs_torch.cli.schema import assign, validate
from nfs_torch.presets import Config

OWN = "_own_"
"""Where a draft keeps the user's own groups, and the keys that only interpolations refer to."""


def change(config: Config, key: str, value: Any) -> None:
    """Set a dotted key of a draft: a setting, or one of the user's own keys."""
    *path, last = key.split(".")
    node = config.get(OWN, {})
    if key.split(".")[0] not in node:
        return assign(config, key, value)
    for name in path:
        node[name] = node.get(name) or {}
        node = node[name]
    node[last] = value


def resolved(draft: Config) -> Config:
    """A draft with its interpolations replaced by their values, and without the user's own keys."""
    config = without_own(draft)
    if "${" in (text := repr(config)) or "???" in text:
        validate(config := interpolated(config | draft[OWN], list(config)))
    return config


def without_own(draft: Config) -> Config:
    """The package's settings in a draft."""
    return {key: value for key, value in draft.items() if key != OWN}


def copied(value: Any) -> Any:
    """A copy of nested settings, in a quarter of ``deepcopy``'s time."""
    if isinstance(value, dict):
        return {key: copied(item) for key, item in value.items()}
    return [copied(item) for item in value] if isinstance(value, list) else value


def changed(config: Config, changes: Mapping[str, Any]) -> Config:
    """A copy of a configuration with some dotted keys set."""
    config = copied(config)
    for key, value in changes.items():
        change(config, key, value)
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
