"""Operations in terms of those that ONNX Runtime has for float64, and without loss of precision.

The exporter's own forms use operators that it has only for float32, such as ``Asinh`` and
``Softplus``, or cancel digits, as ``exp(x) - 1`` does.
"""

from typing import Any

import torch
from onnxscript import opset18

OPSET = opset18.version
op: Any = opset18
aten = torch.ops.aten


def _like(value: float, x: Any) -> Any:
    return op.CastLike(value, x)


def _log1p(x: Any) -> Any:
    """Dividing by ``(1 + x) - 1`` undoes the rounding of the sum (Goldberg, 1991)."""
    one = _like(1.0, x)
    total = op.Add(one, x)
    corrected = op.Mul(op.Log(total), op.Div(x, op.Sub(total, one)))
    return op.Where(op.Equal(total, one), x, corrected)


def _expm1(x: Any) -> Any:
    """The same correction, which is needed only near zero."""
    one, power = _like(1.0, x), op.Exp(x)
    plain = op.Sub(power, one)
    small = op.Where(op.Equal(power, one), x, op.Mul(plain, op.Div(x, op.Log(power))))
    return op.Where(op.Less(op.Abs(x), one), small, plain)


def _asinh(x: Any) -> Any:
    one, square = _like(1.0, x), op.Mul(x, x)
    excess = op.Div(square, op.Add(one, op.Sqrt(op.Add(one, square))))
    return op.Mul(op.Sign(x), _log1p(op.Add(op.Abs(x), excess)))


def _softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Any:
    """This form cannot overflow, so it needs no ``threshold``."""
    z = op.Mul(x, _like(float(beta), x))
    value = op.Add(op.Relu(z), _log1p(op.Exp(op.Neg(op.Abs(z)))))
    return op.Div(value, _like(float(beta), x))


def _log_sigmoid(x: Any) -> Any:
    return op.Neg(_softplus(op.Neg(x)))


def _stable_sort(x: Any, *, stable: bool = True, dim: int = -1, descending: bool = False) -> Any:
    """The exporter lacks it. ONNX's ``TopK`` keeps ties in order."""
    size = op.Gather(op.Shape(x), op.Constant(value_ints=[dim]))
    return op.TopK(x, size, axis=dim, largest=descending, sorted=True)


TRANSLATIONS: dict[Any, Any] = {
    aten.log1p.default: _log1p,
    aten.expm1.default: _expm1,
    aten.asinh.default: _asinh,
    aten.softplus.default: _softplus,
    aten.log_sigmoid.default: _log_sigmoid,
    aten.sort.stable: _stable_sort,
}
