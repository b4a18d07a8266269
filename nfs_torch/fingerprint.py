"""Text that changes with any setting, by which equal fits are recognised."""

import hashlib
from dataclasses import is_dataclass
from typing import Any

import cloudpickle


def fingerprint(value: Any) -> str:
    """A value as text. That of a function or a fitted model may change from process to process.

    Example:
        >>> fingerprint({"lags": (0, 1)}) == fingerprint({"lags": [0, 1]})
        True
    """
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, list | tuple):
        return f"[{','.join(map(fingerprint, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key!r}:{fingerprint(item)}' for key, item in value.items())}}}"
    if is_dataclass(value) and not isinstance(value, type) and not hasattr(value, "model_"):
        return f"{type(value).__module__}.{type(value).__qualname__}{fingerprint(vars(value))}"
    try:
        return digest(cloudpickle.dumps(value))
    except Exception:  # what cannot be pickled equals only itself
        return f"{value!r} at {id(value)}"


def digest(*parts: bytes) -> str:
    """A short name for some bytes."""
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]
