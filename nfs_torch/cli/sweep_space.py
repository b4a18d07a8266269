"""From Hydra's sweep syntax to a configuration for each trial."""

import itertools
import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Transformer

from nfs_torch.checks import require_counts
from nfs_torch.cli.settings import Request, assign, copied, parse_override
from nfs_torch.evaluation.trials import REPEATS
from nfs_torch.presets import GROUPS, Config, arguments_of, options, target_named

MAX_TRIALS = 100_000


@dataclass
class Space:
    """The swept settings.

    Attributes:
        axes: The values of each key, or the interval to draw them from.
    """

    axes: dict[str, list[Any] | IntervalSweep] = field(default_factory=dict)

    def take(self, text: str) -> bool:
        """Take a ``key=value`` setting if it sweeps."""
        override = parse_override(text)
        key = override.key_or_group
        sweep: Any = override.value()
        if not override.is_sweep_override():
            self.axes.pop(key, None)
            return False
        if isinstance(sweep, IntervalSweep):
            if key in REPEATS or ("log" in sweep.tags and not _is_positive(sweep)):
                raise ValueError(f"cannot draw {text!r}; list the values, or keep a log above 0")
            self.axes[key] = sweep
            return True
        if hasattr(sweep, "filter"):  # glob(...)
            values = sweep.filter(options(key))
        else:
            each = override.sweep_iterator(Transformer.identity)
            values = [override._convert_value(v) for v in itertools.islice(each, MAX_TRIALS + 1)]
        if not values:
            raise ValueError(f"{text!r} gives no value")
        self.axes[key] = list({repr(value): value for value in values}.values())
        return True

    def points(self, samples: int | None, seed: int) -> list[dict[str, Any]]:
        """The whole grid, or a sample of settings that each get every seed and fold."""
        repeats = {key: axis for key, axis in self.axes.items() if key in REPEATS}
        axes = {key: axis for key, axis in self.axes.items() if key not in REPEATS}
        if samples is not None:
            require_counts(samples=samples)
        elif _size(axes) == math.inf:
            raise ValueError("an interval needs samples=N, the number of settings to draw")
        count = min(samples or math.inf, _size(axes))
        if count * _size(repeats) > MAX_TRIALS:
            raise ValueError(
                f"a sweep has {MAX_TRIALS:,} trials at most; draw fewer with samples=N"
            )
        settings = _grid(axes) if count == _size(axes) else _sample(axes, int(count), seed)
        return [setting | repeat for setting in settings for repeat in _grid(repeats)]


def configure(request: Request, points: list[dict[str, Any]]) -> list[tuple[dict, Config]]:
    """Each distinct trial's labels and configuration. A key holds for the models that have it."""
    bases: dict[str, Config] = {}
    trials, errors, used = {}, {}, set(request.choices) - set(points[0])
    for point in points:
        groups = {key: value for key, value in point.items() if key in GROUPS}
        if repr(groups) not in bases:
            base = Request(request.source, request.choices | groups, {})
            for key, value in groups.items():
                base.set(key, value)
            bases[repr(groups)] = base.compose()
        config = copied(bases[repr(groups)])
        labels = {"model": (request.choices | groups).get("model", "tsk")}
        accepted = arguments_of(target_named(config["model"]["_target_"]))
        for key, value in (request.choices | request.values | point).items():
            if (group := key.split(".")[0]) in ("learner", "head") and group not in accepted:
                errors[key] = ValueError(f"model={labels['model']} takes no {group}")
                continue
            try:
                if key not in GROUPS:
                    assign(config, key, copied(value))
            except ValueError as error:
                if not str(error).startswith("unknown setting"):
                    raise
                errors[key] = error
                continue
            used.add(key)
            labels |= {key: value} if key in point else {}
        trials[repr(labels)] = labels | {"seed": config["seed"]}, config
    for key in errors.keys() - used:
        raise errors[key]
    return list(trials.values())


def _is_positive(interval: Any) -> bool:
    return min(interval.start, interval.end) > 0


def _size(axes: dict[str, Any]) -> float:
    return math.prod(len(axis) if isinstance(axis, list) else math.inf for axis in axes.values())


def _grid(axes: dict[str, Any]) -> Iterator[dict[str, Any]]:
    return (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))


def _sample(axes: dict[str, Any], count: int, seed: int) -> Iterator[dict[str, Any]]:
    chance = random.Random(seed)

    def draw(axis: Any) -> Any:
        if isinstance(axis, list):
            return chance.choice(axis)
        if "log" in axis.tags:
            value = axis.start * (axis.end / axis.start) ** chance.random()
        else:
            value = chance.uniform(axis.start, axis.end)
        return round(value) if isinstance(axis.start, int) else float(f"{value:.4g}")

    drawn: dict[str, dict[str, Any]] = {}
    for _ in range(20 * count):  # repeats are drawn again, but a narrow interval may run dry
        setting = {key: draw(axis) for key, axis in axes.items()}
        drawn[repr(setting)] = setting
        if len(drawn) == count:
            break
    return iter(drawn.values())
