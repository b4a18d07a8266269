"""Encoders: networks that turn the past of a record into a state.

An encoder maps ``(rows, steps, in_features)`` to ``(rows, out_features)``. It returns its state at
the last step together with that step's own inputs, so what follows can extrapolate a flood
linearly instead of saturating. Static attributes are columns that do not change.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from nfs_torch.baselines.networks import MLP, Part
from nfs_torch.checks import choose, require_counts
from nfs_torch.features.samples import Inputs, Windows
from nfs_torch.registry import register

_CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM, "gru": nn.GRU}
_LONGEST_MEMORY = 100  # steps, of a gated unit before training
_RECENT = 3  # steps that each token of a sliding attention holds
_QUERIES = 128  # that a sliding attention answers at once


class Encoder(Part):
    """What the encoders share.

    Attributes:
        reads_records: Whether it runs once over each record of a forecaster's windows (sequence to
            sequence), instead of once over each window.
    """

    def __init__(
        self, in_features: int, hidden: int, dropout: float, reads_records: bool, **settings: Any
    ) -> None:
        settings |= {"dropout": dropout, "reads_records": reads_records}
        super().__init__(in_features=in_features, hidden=hidden, **settings)
        require_counts(hidden=hidden, layers=settings["layers"])
        self.out_features, self.reads_records = hidden + in_features, reads_records
        self.dropout = nn.Dropout(dropout)

    def states(self, x: Tensor) -> Tensor:
        """The state at every step, ``(rows, steps, hidden)``. None depends on a later step."""
        raise NotImplementedError

    def forward(self, x: Inputs) -> Tensor:
        if self.reads_records and isinstance(x, Windows) and x.starts is not None and len(x):
            return torch.cat([self.dropout(x.in_one_pass(self.states)), x.series[x.ends]], -1)
        x = x.dense() if isinstance(x, Windows) else x
        return torch.cat([self.dropout(self._last_state(x)), x[:, -1]], -1)

    def _last_state(self, x: Tensor) -> Tensor:
        return self.states(x)[:, -1]


@register
class Recurrent(Encoder):
    """An LSTM, a GRU or an Elman network (``cell`` is ``"lstm"``, ``"gru"`` or ``"rnn"``).

    Over records, the gates start with memories from one step to a hundred (Tallec and Ollivier,
    2018), as a catchment's stores have. In a simulation that matters more than any other setting.
    """

    def __init__(
        self,
        in_features: int,
        hidden: int = 64,
        layers: int = 1,
        dropout: float = 0.3,
        cell: str = "lstm",
        reads_records: bool = False,
    ) -> None:
        super().__init__(in_features, hidden, dropout, reads_records, layers=layers, cell=cell)
        between = dropout if layers > 1 else 0.0
        build = choose("cell", cell, _CELLS)
        self.core = build(in_features, hidden, layers, batch_first=True, dropout=between)
        for layer in range(layers if cell != "rnn" else 0):
            first, keep, *_ = getattr(self.core, f"bias_hh_l{layer}").data.split(hidden)
            if reads_records:
                keep.uniform_(0, math.log(_LONGEST_MEMORY))
            if cell == "lstm" and reads_records:  # a unit that keeps much lets little in
                first.copy_(-keep / 2)
            elif cell == "lstm":  # an open forget gate lets memories form (Gers et al., 2000)
                keep.fill_(1.0)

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
        reads_records: bool = False,
    ) -> None:
        super().__init__(in_features, hidden, dropout, reads_records, layers=layers, kernel=kernel)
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
    """Pre-norm causal self-attention (Vaswani et al., 2017).

    Over a window, positions are sinusoids. Over a whole record they must be relative: each step
    attends to the last ``reach`` steps, less to the older ones (Press et al., 2022), and each
    token holds three steps, so that it can tell a rise from a fall.
    """

    def __init__(
        self,
        in_features: int,
        hidden: int = 32,
        layers: int = 1,
        dropout: float = 0.1,
        heads: int = 4,
        reads_records: bool = False,
        reach: int = 365,
    ) -> None:
        settings = {"layers": layers, "heads": heads, "reach": reach}
        super().__init__(in_features, hidden, dropout, reads_records, **settings)
        require_counts(heads=heads, reach=reach)
        if hidden % (2 * heads):
            raise ValueError(f"hidden ({hidden}) must be a multiple of twice the heads ({heads})")
        self.embed = nn.Linear(in_features * (_RECENT if reads_records else 1), hidden)
        self.blocks = nn.ModuleList(
            _Block(hidden, heads, reach if reads_records else None) for _ in range(layers)
        )

    def states(self, x: Tensor, last_only: bool = False) -> Tensor:
        if self.reads_records:
            recent = nn.functional.pad(x, (0, 0, _RECENT - 1, 0)).unfold(1, _RECENT, 1)
            state = self.embed(recent.flatten(2))
        else:
            state = self.embed(x) + self._positions(x)
        for block in self.blocks:
            state = block(state, last_only and block is self.blocks[-1])
        return state

    def _last_state(self, x: Tensor) -> Tensor:
        return self.states(x, last_only=True)[:, -1]

    def _positions(self, x: Tensor) -> Tensor:
        half = self.embed.out_features // 2
        rates = (torch.arange(half, device=x.device) * (-math.log(1000) / half)).exp().to(x.dtype)
        angles = torch.arange(x.shape[1] - 1, -1, -1, device=x.device).unsqueeze(-1) * rates
        return torch.cat([angles.sin(), angles.cos()], -1)


class _Block(nn.Module):
    def __init__(self, hidden: int, heads: int, reach: int | None) -> None:
        super().__init__()
        self.heads, self.reach = heads, reach
        self.norm = nn.LayerNorm(hidden)
        self.query, self.key, self.value, self.mix = (nn.Linear(hidden, hidden) for _ in range(4))
        self.feed = nn.Sequential(nn.LayerNorm(hidden), MLP(hidden, hidden, [2 * hidden]))

    def forward(self, state: Tensor, last_only: bool) -> Tensor:
        asking = slice(-1 if last_only else 0, None)
        normed = self.norm(state)
        parts = self.query(normed[:, asking]), self.key(normed), self.value(normed)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        if self.reach:
            found = _sliding_attention(query, key, value, self.reach)
        else:
            found = scaled_dot_product_attention(query, key, value, is_causal=not last_only)
        state = state[:, asking] + self.mix(found.transpose(1, 2).flatten(2))
        return state + self.feed(state)


def _sliding_attention(query: Tensor, key: Tensor, value: Tensor, reach: int) -> Tensor:
    """Attention to the last ``reach`` steps. The queries are those of the latest steps."""
    heads, steps = key.shape[1:3]
    span = min(reach, steps) - 1
    places = torch.arange(span + _QUERIES, device=key.device)
    age = places[span:, None] - places
    # Each head fades with a time constant of its own, from two steps to a third of the reach.
    rates = torch.logspace(-1, -math.log2(max(reach / 3, 2)), heads, 2, dtype=key.dtype).to(key)
    bias = (-age * rates[:, None, None]).masked_fill((age < 0) | (age > span), -torch.inf)
    found, at = [], steps - query.shape[2]
    for part in query.split(_QUERIES, 2):
        seen, count = slice(max(0, at - span), at + part.shape[2]), part.shape[2]
        mask = bias[None, :, :count, max(0, span - at) : span + count]
        found.append(scaled_dot_product_attention(part, key[:, :, seen], value[:, :, seen], mask))
        at += count
    return torch.cat(found, 2)
