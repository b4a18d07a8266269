"""A fitted model as named parts, with the names of its variables."""

import copy
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nfs_torch.devices import copy_on, predicting_device
from nfs_torch.features.categories import encoded
from nfs_torch.features.samples import Inputs, Windows, evaluate, is_sequence
from nfs_torch.features.transforms import Transform
from nfs_torch.fuzzy import FuzzySystem
from nfs_torch.fuzzy.inspection import fuzzy_layers
from nfs_torch.fuzzy.missing import run_with_gaps
from nfs_torch.registry import register


class HiddenRulesError(ValueError):
    """A model has no fuzzy layer that goes straight from named inputs to named outputs."""


@register
class FittedModel(nn.Sequential):
    """Runs its front, scaling, core and head in turn. Any but the core may be ``None``.

    With a scaling, it takes NaN for a missing input.

    Args:
        core: The layer or network. It works on standardised inputs and targets.
        head: From the core's outputs to the targets' units.
        scaling: From flat inputs in the user's units to the core's inputs.
        front: From a forecaster's windows to those flat inputs.
        inputs: The names of the flat inputs, if they are known.
        outputs: The names of the targets or classes, likewise.
        ranges: The training range of each flat input, ``(inputs, 2)``, likewise.
        floor: The least value that :meth:`reported` gives.
        transform: The scale on which the target was learnt, which :meth:`reported` undoes.
        categories: For each input that marks a label, its column and that label.
    """

    core: Any
    head: Any
    scaling: Any
    front: Any
    ranges: Tensor | None

    def __init__(
        self,
        core: nn.Module,
        head: nn.Module | None = None,
        scaling: nn.Module | None = None,
        front: nn.Module | None = None,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        ranges: Tensor | None = None,
        floor: float | None = None,
        transform: Transform | None = None,
        categories: Mapping[str, Sequence[str]] | None = None,
    ) -> None:
        parts = {"front": front, "scaling": scaling, "core": core, "head": head}
        super().__init__(OrderedDict((k, part) for k, part in parts.items() if part is not None))
        vars(self).update({name: None for name, part in parts.items() if part is None})
        self.inputs, self.outputs = (names and list(names) for names in (inputs, outputs))
        self.floor, self.transform, self.categories = floor, transform, categories or {}
        self.register_buffer("ranges", ranges, persistent=False)

    def __getitem__(self, position: Any) -> Any:
        parts = list(self)[position]
        return nn.Sequential(*parts) if isinstance(position, slice) else parts

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        names = "core head scaling front inputs outputs ranges floor transform"
        names += " categories" * bool(self.categories)
        return {name: getattr(self, name) for name in names.split()}

    def replace(self, **changes: Any) -> "FittedModel":
        """A model with some arguments changed, which shares the other parts with this one."""
        return FittedModel(**self.spec() | changes).train(self.training)

    def forward(self, x: Any) -> Tensor:
        raw = self.raw(x)
        return raw if self.head is None else self.head(raw)

    def encode(self, frame: Any) -> Tensor:
        """The flat inputs for a data frame, whose columns are found by name and may hold labels."""
        if self.inputs is None:
            raise ValueError("this model was fitted to an array, so its inputs have no names")
        return torch.from_numpy(encoded(frame, self.inputs, self.categories))

    def core_inputs(self, x: Any) -> Any:
        """What the core reads for the model's inputs."""
        x = x if self.front is None else self.front(x)
        return x if self.scaling is None else self.scaling(x)

    def raw(self, x: Any) -> Tensor:
        """What the core gives the head for the model's inputs."""
        x = self.core_inputs(x)
        return self.core(x) if self.scaling is None else run_with_gaps(self.core, x)

    def predict_raw(self, x: Inputs, device: str = "auto") -> Tensor:
        """:meth:`raw` for all rows, without a gradient. A large job may run on a GPU."""
        rereads = isinstance(x, Windows) and self.front is None and not is_sequence(self, x)
        steps = x.length if rereads else 1  # type: ignore[union-attr]
        work = steps * len(x) * sum(parameter.numel() for parameter in self.core.parameters())
        place = predicting_device(getattr(self.core, "predicts_on", device), work)
        return evaluate(copy_on(place, self).raw, x.to(place)).cpu()

    @property
    def layer(self) -> FuzzySystem:
        """The core as a fuzzy layer, or a :class:`HiddenRulesError` if it is none."""
        chain = self.core if isinstance(self.core, nn.Sequential) else [self.core]
        if len(chain) == 1 and isinstance(layer := chain[0], FuzzySystem):
            return layer
        if all(isinstance(each, FuzzySystem) for each in getattr(self.core, "members", [None])):
            raise HiddenRulesError(
                "this model is the mean of several rule systems; train it with ensemble=1 for "
                "rules that can be read and exported"
            )
        if fuzzy_layers(self.core):
            raise HiddenRulesError(
                "this model's fuzzy layer is joined to a network, so its rules do not speak of "
                "the data's columns; train model=tsk, anfis or mamdani for rules that do"
            )
        if getattr(self.core, "conserves_mass", False):
            raise HiddenRulesError(
                "a catchment model has stores, which no single fuzzy system can hold; nfs explain "
                "shows its rules, and model=tsk gives a system that can be exported or simplified"
            )
        raise HiddenRulesError("this model has no fuzzy rules; train model=tsk, anfis or mamdani")

    @property
    def point_outputs(self) -> list[int]:
        """Which of the layer's outputs is the value of each target: for quantiles, the median."""
        width = 1 if self.head is None else self.head.width
        return list(range((width - 1) // 2, self.layer.out_features, width))

    def scaled(self, x: Tensor) -> Tensor:
        """Flat inputs in the user's units as the layer takes them."""
        x = x if self.scaling is None else self.scaling(x)
        like = next(self.core.parameters())
        return x.to(torch.promote_types(like.dtype, torch.float32))

    def values(self, x: Tensor) -> Tensor:
        """The predictions for flat inputs, before any floor; for a classifier, the scores."""
        raw = run_with_gaps(self.core, self.scaled(x)).to(x)
        return self.in_units(raw if self.head is None else self.head.values(raw))

    def in_units(self, values: Tensor) -> Tensor:
        """The head's values with the target's transform undone."""
        return values if self.transform is None else self.transform.inverse(values)

    def reported(self, values: Tensor) -> Tensor:
        """The head's values as a forecaster reports them: in the target's units, and floored."""
        values = self.in_units(values)
        return values if self.floor is None else values.clamp_min(self.floor)


def as_fuzzy_model(model: Any) -> FittedModel:
    """A fuzzy layer, estimator or forecaster as a fitted model on the CPU, with its names.

    A model that is on another device is copied.
    """
    model = model.fitted_model() if hasattr(model, "fitted_model") else model
    if not isinstance(model, nn.Module):
        raise ValueError(f"expected a fitted model or a layer, got {type(model).__name__}")
    if isinstance(model, nn.Sequential) and not isinstance(model, FittedModel) and len(model) == 1:
        model = model[0]
    model = model if isinstance(model, FittedModel) else FittedModel(model)
    if model.layer.stack_size:
        raise ValueError("this is a stack of models; unstack it first")
    on_cpu = all(parameter.is_cpu for parameter in model.parameters())
    return model if on_cpu else copy.deepcopy(model).cpu()
