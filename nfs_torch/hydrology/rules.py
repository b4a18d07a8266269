"""The water balance's rules, as tables and as TSK layers."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from nfs_torch.fuzzy import TSK, Grid, Triangular

_WETNESS = "empty", "dry", "damp", "moist", "wet", "full"
_RAIN = "none", "light", "heavy", "extreme"
_LEVELS = "empty", "low", "medium", "high", "very high"
_EXTREME = 2.4  # times the peak of heavy rain


class Sets(NamedTuple):
    """Triangular sets of a quantity, each of which ends at its neighbours' ``peaks (*, sets)``."""

    name: str
    unit: str
    labels: tuple[str, ...]
    peaks: Tensor


class Flux(NamedTuple):
    """What each rule concludes, ``(*, rules)``. The last input's set changes fastest."""

    name: str
    unit: str
    values: Tensor


class RuleGrid(NamedTuple):
    """A zero-order TSK system with a rule for every combination of its inputs' sets.

    Past the last set of rain, groundwater or the channel, the model goes on in a straight line.
    """

    inputs: list[Sets]
    outputs: list[Flux]

    def layer(self) -> TSK:
        """The rules of one set of parameters as a layer, for ``describe`` or ``write_fis``."""
        corners, inputs = [], []
        for name, _, labels, peaks in self.inputs:
            ends = pad(pad(peaks.detach(), (1, 0), value=-math.inf), (0, 1), value=math.inf)
            corners.append(ends.unfold(0, 3, 1))
            inputs.append({"name": name, "range": ends[[1, -2]].tolist(), "labels": list(labels)})
        grid = Grid(Triangular(torch.cat(corners)), [len(own) for own in corners])
        table = torch.stack([flux.values for flux in self.outputs], -1).detach()
        outputs = [
            {"name": flux.name, "range": [0.0, float(top)], "labels": []}
            for flux, top in zip(self.outputs, table.amax(0), strict=True)
        ]
        words = {"name": self.inputs[0].name, "inputs": inputs, "outputs": outputs}
        with torch.random.fork_rng([]):
            layer = TSK(len(inputs), len(outputs), order=0, antecedent=grid, vocabulary=words)
        layer.consequent.coefficients.data = table.unsqueeze(-1)
        return layer


def rule_grids(v: dict[str, Tensor]) -> dict[str, RuleGrid]:
    """The rules of each store, from the water balance's constants by name."""

    def totals(steps: Tensor) -> Tensor:
        return pad(steps, (1, 0)).cumsum(-1)

    def from_low(value: Tensor) -> Tensor:
        return totals(pad(value, (0, 3)))

    one = torch.ones_like(v["demand"])
    range_of_snow = one.new_tensor([-0.5, 0.5]) / v["snowfall_slope"]
    temperatures = v["snowfall_temperature"][..., 1:2] + range_of_snow
    wetness = Sets("soil", "%", _WETNESS, totals(one * torch.full_like(v["soil_evaporation"], 0.2)))
    rains = pad(torch.cat([v["rain_peaks"], _EXTREME * v["rain_peaks"][..., 1:]], -1), (1, 0))
    shares = v["runoff"].unflatten(-1, (3, -1)).cumsum(-1).mT  # of each further millimetre
    deep, shallow = (v["percolation"].unflatten(-1, (2, -1)) / v["soil_area"][..., None]).unbind(-2)
    # The last set of the groundwater lies far beyond any real level, so a nearer point stands in.
    gaps = v["groundwater_gaps"]
    nearer = gaps.minimum(2 * gaps[..., -2:-1])
    channel = pad(torch.cat([v["channel_peaks"], 3 * v["channel_peaks"][..., -1:]], -1), (1, 0))
    return {
        "snow": RuleGrid(
            [Sets("temperature", "°C", ("cold", "warm"), temperatures)],
            [Flux("snowfall", "% of the precipitation", pad(one, (0, 1)))],
        ),
        "runoff": RuleGrid(
            [wetness, Sets("rain and melt", "mm", _RAIN, rains)],
            [Flux("runoff", "mm", totals(shares * rains.diff().unsqueeze(-2)).flatten(-2))],
        ),
        "soil": RuleGrid(
            [wetness],
            [
                Flux("evaporation", "% of the demand", totals(v["soil_evaporation"])),
                Flux("percolation from deep soil", "mm", totals(deep)),
                Flux("percolation from shallow soil", "mm", totals(shallow)),
            ],
        ),
        "hillslope": RuleGrid(
            [Sets("hillslope store", "mm", _LEVELS, totals(v["hillslope_gaps"]))],
            [
                Flux("overland flow", "% of the inflow", v["overland"].cumsum(-1)),
                Flux("interflow", "mm", totals(v["interflow"])),
                Flux("recharge", "mm", totals(v["recharge"])),
                Flux("evaporation", "% of the demand", from_low(v["hillslope_evaporation"])),
            ],
        ),
        "groundwater": RuleGrid(
            [Sets("groundwater", "mm", _LEVELS, totals(nearer))],
            [
                Flux("baseflow", "mm", totals(v["baseflow"] * nearer / gaps)),
                Flux("seepage", "mm", from_low(v["seepage"])),
                Flux("evaporation", "% of the demand", from_low(v["groundwater_evaporation"])),
            ],
        ),
        "channel": RuleGrid(
            [Sets("water in the channel", "mm", _LEVELS, channel)],
            [Flux("outflow", "mm", totals(v["release"] * channel.diff()))],
        ),
    }
