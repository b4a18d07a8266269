"""Model files: safetensors, with a JSON spec from which the modules are rebuilt.

Each part gives its constructor's arguments through ``spec()``. Loading builds the parts from those
and then fills in the exact stored tensors. Nothing is unpickled or evaluated.
"""

import json
import os
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from nfs_torch.files import replacing
from nfs_torch.formats.parts import part_named

FORMAT_VERSION = 1
_KEY = "nfs_torch"
_ARGUMENT = "arguments."  # prefix of tensors that only a constructor needs


def save_model(model: nn.Module, path: str | os.PathLike[str]) -> None:
    """Write a layer, or an estimator's ``model_``. The path is replaced only once all is written.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> from nfs_torch import TSK
        >>> with TemporaryDirectory() as folder:
        ...     save_model(TSK(3, n_rules=5), f"{folder}/layer.safetensors")
        ...     load_model(f"{folder}/layer.safetensors").n_rules
        5
    """
    if not isinstance(model, nn.Module):
        raise ValueError(
            f"save_model takes a torch module, not a {type(model).__name__}: pass an estimator's "
            "model_, or call a forecaster's own save"
        )
    tensors = model.state_dict(keep_vars=True)
    names = {id(tensor): name for name, tensor in tensors.items()}

    def encode(value: Any) -> Any:
        if isinstance(value, Tensor):
            name = names.get(id(value), f"{_ARGUMENT}{len(tensors)}")
            tensors[name] = value
            return {"tensor": name}
        if isinstance(value, list | tuple):
            return [encode(item) for item in value]
        if isinstance(value, dict):
            return {"mapping": {key: encode(item) for key, item in value.items()}}
        if type(value) is nn.Sequential:
            return {"chain": encode(list(value))}
        if value is None or isinstance(value, str | int | float):
            return value
        if hasattr(value, "item"):  # a NumPy number
            return value.item()
        kind = type(value).__name__
        if part_named(kind) is not type(value):
            raise ValueError(f"a model file cannot hold a {kind}; save its state_dict instead")
        if getattr(value, "stack_size", None):
            raise ValueError("a model file cannot hold a stack; unstack it first")
        return {"part": kind, "arguments": {k: encode(v) for k, v in value.spec().items()}}

    spec = json.dumps({"format": FORMAT_VERSION, "model": encode(model)})
    plain = {name: t.detach().cpu().contiguous().clone() for name, t in tensors.items()}
    with replacing(path) as draft:
        draft.write_bytes(save(plain, {_KEY: spec}))


def load_model(path: str | os.PathLike[str]) -> Any:
    """Read what :func:`save_model` wrote, on the CPU and in evaluation mode."""
    if not Path(path).is_file():
        raise FileNotFoundError(f"there is no model file {path}")
    try:
        with safe_open(path, "pt") as file:
            spec = json.loads((file.metadata() or {})[_KEY])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, KeyError, ValueError):
        raise ValueError(f"{path} is damaged, or is not an nfs_torch model file") from None

    def decode(value: Any) -> Any:
        match value:
            case [*items]:
                return [decode(item) for item in items]
            case {"tensor": name}:
                return tensors[name]
            case {"mapping": items}:
                return {key: decode(item) for key, item in items.items()}
            case {"chain": items}:
                return nn.Sequential(*decode(items))
            case {"part": kind, "arguments": arguments}:
                if (build := part_named(kind)) is None:
                    raise ValueError(f"it names an unknown part, {kind!r}")
                return build(**{key: decode(item) for key, item in arguments.items()})
        return value

    try:
        if spec["format"] > FORMAT_VERSION:
            raise ValueError(f"it has format {spec['format']}; upgrade nfs_torch")
        with torch.random.fork_rng([]):  # constructors draw starting values
            model = decode(spec["model"])
        state = {name: t for name, t in tensors.items() if not name.startswith(_ARGUMENT)}
        model.load_state_dict(state, assign=True)
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise ValueError(f"cannot load {path}: {' '.join(str(error).split())}") from None
    return model.eval()
