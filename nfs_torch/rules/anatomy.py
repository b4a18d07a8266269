"""The parts of a fitted model that surround its fuzzy layer, and the names of its variables."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from nfs_torch.features.scaling import Standardize
from nfs_torch.fuzzy import FuzzySystem
from nfs_torch.fuzzy.inspection import fuzzy_layers
from nfs_torch.model.heads import ClassHead, Head


class HiddenRulesError(ValueError):
    """A model has no fuzzy layer that goes straight from named inputs to named outputs."""


@dataclass(frozen=True)
class Anatomy:
    """A model that is a fuzzy layer between a scaling and a head, or a bare layer.

    Attributes:
        layer: The fuzzy layer.
        front: What turns a forecaster's windows into flat inputs in the user's units.
        scaling: From those to the layer's inputs.
        head: From the layer's outputs to the user's units.
        inputs: The inputs' names, if the model knows them.
        outputs: The outputs' names, likewise.
        ranges: The training range of each input, ``(inputs, 2)``, likewise.
        floor: The least value that a forecaster reports.
        transform: The scale on which a forecaster's model learnt its target, if not its own.
    """

    layer: FuzzySystem
    front: nn.Sequential = field(default_factory=nn.Sequential)
    scaling: Standardize | None = None
    head: Head | None = None
    inputs: list[str] | None = None
    outputs: list[str] | None = None
    ranges: Tensor | None = None
    floor: float | None = None
    transform: Any = None

    @classmethod
    def of(cls, model: Any) -> "Anatomy":
        """Take apart a layer, an estimator, its ``model_``, a forecaster or a predictor.

        The parts are on the CPU: those of a model that is elsewhere are copies.
        """
        model = single_predictor(model)
        if hasattr(model, "recipe"):
            parts, recipe = cls.of(model.model), model.recipe
            names = {"inputs": recipe.input_names(parts.front[0]), "outputs": recipe.output_names()}
            return replace(
                parts, **names, ranges=_ranges(model), floor=model.floor, transform=recipe.transform
            )
        if hasattr(model, "model_"):
            known = {"inputs": "feature_names_in_", "outputs": "classes_"}
            names = {
                k: [*map(str, getattr(model, a))] for k, a in known.items() if hasattr(model, a)
            }
            return replace(
                cls.of(model.model_), **names, ranges=getattr(model, "input_range_", None)
            )
        if not isinstance(model, nn.Module):
            raise ValueError(f"expected a fitted model or a layer, got {type(model).__name__}")
        if any(layer.stack_size for layer in fuzzy_layers(model)):
            raise ValueError("this is a stack of models; unstack it first")
        if not all(parameter.is_cpu for parameter in model.parameters()):
            model = copy.deepcopy(model).cpu()
        match list(model) if isinstance(model, nn.Sequential) else model:
            case FuzzySystem() as layer:
                return cls(layer)
            case [*front, Standardize() as scaling, FuzzySystem() as layer, Head() as head]:
                return cls(layer, nn.Sequential(*front), scaling, head)
        if fuzzy_layers(model):
            raise HiddenRulesError(
                "this model's fuzzy layer is joined to a network, so its rules do not speak of "
                "the data's columns; train model=tsk, anfis or mamdani for rules that do"
            )
        raise HiddenRulesError("this model has no fuzzy rules; train model=tsk, anfis or mamdani")

    def scaled(self, x: Tensor) -> Tensor:
        """Flat inputs in the user's units as the layer takes them."""
        x = x if self.scaling is None else self.scaling(x)
        like = next(self.layer.parameters())
        return x.to(torch.promote_types(like.dtype, torch.float32))

    def values(self, x: Tensor) -> Tensor:
        """The predictions for those before any floor; of a classifier, the classes' scores."""
        raw = self.layer(self.scaled(x)).to(x)
        to_units = self.head.scores if isinstance(self.head, ClassHead) else self.head
        return self.in_units(raw if to_units is None else to_units(raw))

    def finished(self, values: Tensor) -> Tensor:
        """The head's values as a forecaster reports them: in the target's units, and floored."""
        values = self.in_units(values)
        return values if self.floor is None else values.clamp_min(self.floor)

    def in_units(self, values: Tensor) -> Tensor:
        """The inverse of the target's transform, in operations that ONNX can hold."""
        if self.transform is None:
            return values
        power, size, origin = (
            values.new_tensor(getattr(self.transform, name)) for name in ("power", "size", "origin")
        )
        above = values.clamp_min(0)
        log = (1 + power * above).log() / power if self.transform.power else above
        return torch.where(values < 0, values, log.clamp_max(600).exp() - 1) * size + origin

    @property
    def point_outputs(self) -> list[int]:
        """Which of the layer's outputs is the value of each target: for quantiles, the median."""
        width = 1 if self.head is None else self.head.width
        return list(range((width - 1) // 2, self.layer.out_features, width))


def single_predictor(model: Any) -> Any:
    """A forecaster's only predictor. Any other model is returned as it is."""
    if not hasattr(model, "models_"):
        return model
    if len(model.models_.predictors) > 1:
        raise ValueError("this forecaster has a model for each series; name one of them")
    return model.models_.predictors[0]


def _ranges(predictor: Any) -> Tensor:
    """The range of the column from which each lag and store is taken."""
    front, statistics = predictor.model[0], predictor.recipe.statistics
    ends = torch.tensor([statistics["low"], statistics["high"]], dtype=torch.float64)
    return front.ranges(ends.mT)
