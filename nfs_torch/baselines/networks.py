"""Feed-forward layers, and encoders that read a look-back window.

An encoder maps ``(rows, steps, in_features)`` to ``(rows, out_features)``. It returns its state at
the last step together with that step's own inputs, so what follows can extrapolate a flood
linearly instead of saturating. Static attributes are columns that do not change.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from nfs_torch.checks import choose, require_counts
from nfs_torch.features.samples import Inputs, Windows
from nfs_torch.registry import register

_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}
_CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}


class _Part(nn.Module):
    def __init__(self, **arguments: Any) -> None:
        super().__init__()
        self._arguments = arguments

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return self._arguments


@register("linear", kind="layer")
class Linear(nn.Linear):
    """``nn.Linear``, which also takes windows and flattens them."""

    def forward(self, x: Inputs) -> Tensor:
        return super().forward(x.dense().flatten(1) if isinstance(x, Windows) else x)

    @classmethod
    def of(cls, coefficients: Tensor) -> "Linear":
        """The layer with these slopes and, in the last row, intercepts: ``(terms, outputs)``."""
        layer = cls(len(coefficients) - 1, coefficients.shape[1], device="meta")
        layer.weight = nn.Parameter(coefficients[:-1].mT.contiguous())
        layer.bias = nn.Parameter(coefficients[-1].clone())
        return layer

    def spec(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"in_features": self.in_features, "out_features": self.out_features}


@register("mlp", kind="layer")
class MLP(_Part):
    """A multilayer perceptron with a linear output.

    Args:
        in_features: The number of inputs.
        out_features: The number of outputs.
        hidden: The width of each hidden layer.
        activation: ``"relu"``, ``"gelu"``, ``"tanh"`` or ``"sigmoid"``.
        dropout: The share of hidden units dropped in training.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int = 1,
        hidden: Sequence[int] = (64, 64),
        activation: str = "gelu",
        dropout: float = 0.0,
    ) -> None:
        sizes = [in_features, *([hidden] if isinstance(hidden, int) else hidden)]
        settings = {"hidden": sizes[1:], "activation": activation, "dropout": dropout}
        super().__init__(in_features=in_features, out_features=out_features, **settings)
        require_counts(out_features=out_features, layers=len(sizes) - 1 or 1)
        self.out_features = out_features
        self.layers = nn.Sequential()
        for before, after in pairwise(sizes):
            require_counts(hidden=after)
            unit = choose("activation", activation, _ACTIVATIONS)()
            self.layers.extend(
                [nn.Linear(before, after), unit, nn.Dropout(dropout) if dropout else nn.Identity()]
            )
        self.layers.append(nn.Linear(sizes[-1], out_features))

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x)


class Encoder(_Part):
    """What the window encoders share."""

    def __init__(self, in_features: int, hidden: int, dropout: float, **settings: Any) -> None:
        super().__init__(in_features=in_features, hidden=hidden, dropout=dropout, **settings)
        require_counts(hidden=hidden, layers=settings["layers"])
        self.out_features = hidden + in_features
        self.dropout = nn.Dropout(dropout)

    def states(self, x: Tensor) -> Tensor:
        """The state at every step, ``(rows, steps, hidden)``. None depends on a later step."""
        raise NotImplementedError

    def forward(self, x: Inputs) -> Tensor:
        x = x.dense() if isinstance(x, Windows) else x
        return torch.cat([self.dropout(self._last_state(x)), x[:, -1]], -1)

    def _last_state(self, x: Tensor) -> Tensor:
        return self.states(x)[:, -1]


@register
class Recurrent(Encoder):
    """An LSTM, a GRU or an Elman network (``cell`` is ``"lstm"``, ``"gru"`` or ``"rnn"``)."""

    def __init__(
        self,
        in_features: int,
        hidden: int = 64,
        layers: int = 1,
        dropout: float = 0.1,
        cell: str = "lstm",
    ) -> None:
        super().__init__(in_features, hidden, dropout, layers=layers, cell=cell)
        between = dropout if layers > 1 else 0.0
        build = choose("cell", cell, _CELLS)
        self.core = build(in_features, hidden, layers, batch_first=True, dropout=between)
        if cell == "lstm":  # an open forget gate lets long memories form (Gers et al., 2000)
            for layer in range(layers):
                getattr(self.core, f"bias_hh_l{layer}").data[hidden : 2 * hidden] = 1.0

    def states(self, x: Tensor) -> Tensor:
        return self.core(x)[0]


@register
class CausalCNN(Encoder):
    """Residual causal convolutions whose dilation doubles with each layer (Bai et al., 2018).

    Attributes:
        receptive_field: How many steps the last state sees.
    """

    def __init__(
        self,
        in_features: int,
        hidden: int = 32,
        layers: int = 4,
        dropout: float = 0.1,
        kernel: int = 3,
    ) -> None:
        super().__init__(in_features, hidden, dropout, layers=layers, kernel=kernel)
        require_counts(kernel=kernel)
        if kernel < 2:
            raise ValueError(f"kernel must be at least 2, got {kernel}")
        self.kernel, self.receptive_field = kernel, 1 + (kernel - 1) * (2**layers - 1)
        self.embed = nn.Linear(in_features, hidden)
        self.taps = nn.ModuleList(nn.Linear(kernel * hidden, hidden) for _ in range(layers))

    def states(self, x: Tensor) -> Tensor:
        state = self.embed(x)
        for depth, taps in enumerate(self.taps):
            state = state + self._convolve(taps, state, dilation=2**depth, stride=1)
        return state

    def _last_state(self, x: Tensor) -> Tensor:
        # The last state needs only every second step of the layer below: a quarter of the work.
        state = self.embed(x)
        for taps in self.taps:
            state = state[:, (state.shape[1] - 1) % 2 :: 2] + self._convolve(taps, state, 1, 2)
        return state[:, -1]

    def _convolve(self, taps: nn.Module, state: Tensor, dilation: int, stride: int) -> Tensor:
        steps = state.shape[1]
        padded = nn.functional.pad(state, (0, 0, (self.kernel - 1) * dilation, 0))
        starts = range(0, self.kernel * dilation, dilation)
        shifted = [padded[:, at + (steps - 1) % stride : at + steps : stride] for at in starts]
        return nn.functional.gelu(taps(torch.cat(shifted, -1)))


@register
class Attention(Encoder):
    """Pre-norm causal self-attention with sinusoidal positions (Vaswani et al., 2017)."""

    def __init__(
        self,
        in_features: int,
        hidden: int = 32,
        layers: int = 1,
        dropout: float = 0.1,
        heads: int = 4,
    ) -> None:
        super().__init__(in_features, hidden, dropout, layers=layers, heads=heads)
        require_counts(heads=heads)
        if hidden % (2 * heads):
            raise ValueError(f"hidden ({hidden}) must be a multiple of twice the heads ({heads})")
        self.embed = nn.Linear(in_features, hidden)
        self.blocks = nn.ModuleList(_Block(hidden, heads) for _ in range(layers))

    def states(self, x: Tensor, last_only: bool = False) -> Tensor:
        half = self.embed.out_features // 2
        rates = (torch.arange(half, device=x.device) * (-math.log(1000) / half)).exp().to(x.dtype)
        angles = torch.arange(x.shape[1] - 1, -1, -1, device=x.device).unsqueeze(-1) * rates
        state = self.embed(x) + torch.cat([angles.sin(), angles.cos()], -1)
        for block in self.blocks:
            state = block(state, last_only and block is self.blocks[-1])
        return state

    def _last_state(self, x: Tensor) -> Tensor:
        return self.states(x, last_only=True)[:, -1]


class _Block(nn.Module):
    def __init__(self, hidden: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(hidden)
        self.query, self.key, self.value, self.mix = (nn.Linear(hidden, hidden) for _ in range(4))
        self.feed = nn.Sequential(nn.LayerNorm(hidden), MLP(hidden, hidden, [2 * hidden]))

    def forward(self, state: Tensor, last_only: bool) -> Tensor:
        asking = slice(-1 if last_only else 0, None)
        normed = self.norm(state)
        parts = self.query(normed[:, asking]), self.key(normed), self.value(normed)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        found = nn.functional.scaled_dot_product_attention(
            query, key, value, is_causal=not last_only
        )
        state = state[:, asking] + self.mix(found.transpose(1, 2).flatten(2))
        return state + self.feed(state)
