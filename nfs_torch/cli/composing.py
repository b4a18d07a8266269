"""Hydra's composition of ``conf/`` with the user's own config folders."""

import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from nfs_torch.cli.interpolation import hidden, require_harmless, shown
from nfs_torch.cli.overrides import parse_override, swept_values
from nfs_torch.cli.source import SOURCE_KEYS, is_of_source
from nfs_torch.cli.yaml_files import read_settings
from nfs_torch.files import read_text
from nfs_torch.presets import GROUPS, Config

PLACES = ("hydra.run.dir", "hydra.sweep.dir")
"""The settings of Hydra's own that name the run folder."""

SWEPT = "hydra.sweeper.params."


class Composed(NamedTuple):
    """The settings, the option in each group, and the groups in which someone chose it."""

    config: Config
    names: dict[str, str]
    chosen: set[str]


def read_config(path: Path, is_global: bool = True) -> Config:
    """A user's file. It may call no resolver, and set nothing of Hydra's that could run code."""
    typed, literal = read_settings(path)
    if is_global:
        unset = [key for key in SOURCE_KEYS if typed.get(key) is None]
        typed |= {key: literal[key] for key in literal if is_of_source(key) and key not in unset}
    try:
        require_harmless(typed)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return typed


def hydra_settings(node: Any, key: str = "hydra") -> dict[str, Any]:
    """What a file sets under ``hydra``, by dotted keys."""
    if key.startswith(SWEPT):
        override = parse_override(f"{key.removeprefix(SWEPT)}={node}")
        require_harmless({override.key_or_group: [override.value(), *swept_values(override)]})
    if key in PLACES or key.startswith(SWEPT):
        return {key: node}
    if not isinstance(node, dict):
        raise ValueError(f"a file may not set {key}; give it on the command line")
    return {k: v for name in node for k, v in hydra_settings(node[name], f"{key}.{name}").items()}


class _UserSource(FileConfigSource):
    """A ``--config-dir``, whose files are read like a ``--config`` file."""

    @staticmethod
    def scheme() -> str:
        return "user"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        text = read_text(path, 2**20).removeprefix("---")
        header = self._get_header_dict(text[:512])
        is_empty = not re.search(r"^\s*[^#\s]", text, re.MULTILINE)  # as an option "none" may be
        settings = {} if is_empty else read_config(path, header["package"] == "_global_")
        if "hydra" in settings:  # kept from Hydra itself, which would act on it
            settings |= hydra_settings(settings.pop("hydra"))
        place = f"{self.scheme()}://{self.path}"
        return ConfigResult(self.provider, place, OmegaConf.create(hidden(settings)), header)


@cache
def composed(
    conf: Path, folders: tuple[Path, ...], choices: tuple[tuple[str, str], ...]
) -> Composed:
    """What Hydra composes from these choices, with nothing interpolated yet."""
    version.setbase("1.3")
    search_path = create_config_search_path(str(conf))
    SourcesRegistry.instance().register(_UserSource)
    for folder in folders:
        search_path.prepend("command-line", f"user://{folder}", SearchPathQuery("schema"))
    loader = ConfigLoaderImpl(search_path)
    overrides = [f"{'' if group in GROUPS else '+'}{group}={name}" for group, name in choices]
    try:
        whole = loader.load_configuration("train", overrides, RunMode.RUN)
        chosen = {group for group, _ in choices}
        if folders:
            defaults = loader.compute_defaults_list("train", overrides, RunMode.RUN)
            chosen |= set(defaults.overrides.override_choices)
            if hydras := [group for group in chosen if group.startswith("hydra/")]:
                raise ValueError(f"a file may not choose {hydras[0]}; give it on the command line")
    except (HydraException, OmegaConfBaseException) as error:
        raise ValueError(str(error.__cause__ or error).strip().split("\n\n")[0]) from None
    own = OmegaConf.masked_copy(whole, [str(key) for key in whole if key != "hydra"])
    config = shown(OmegaConf.to_container(own))
    require_harmless(config)  # a file's keys may have moved into another package
    return Composed(config, dict(whole.hydra.runtime.choices), chosen)
