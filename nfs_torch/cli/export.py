"""``nfs export``."""

import argparse
from pathlib import Path

from nfs_torch.data.table import listed
from nfs_torch.forecaster import Forecaster
from nfs_torch.formats import write_fis, write_onnx, write_rules
from nfs_torch.model.fitted import as_fuzzy_model

_WRITERS = {"fis": write_fis, "onnx": write_onnx, "txt": write_rules}


def run(arguments: argparse.Namespace) -> None:
    """Write the model, and say what its user must supply."""
    path = Path(arguments.run).expanduser()
    out = arguments.out and Path(arguments.out).expanduser()
    ending = out.suffix.lower().lstrip(".") if out else None
    if (kind := arguments.format or ending) not in _WRITERS:
        raise ValueError("give --out a file that ends in .fis, .onnx or .txt, or give --format")
    if out and ending != kind:
        raise ValueError(f"--out must end in .{kind}")
    models = Forecaster.load(path).models_
    if arguments.only not in models.names and (arguments.only or len(models.names) > 1):
        raise ValueError(f"name one series with --only: {listed(models.names)}")
    predictor = models.predictors[models.names.index(arguments.only) if arguments.only else 0]
    parts = as_fuzzy_model(predictor)
    out = out or (path if path.is_dir() else path.parent) / f"model.{kind}"
    if kind != "onnx" and out.exists():  # people edit these
        raise ValueError(f"{out} exists already; delete it or name another --out")
    _WRITERS[kind](predictor, out)
    print(f"Wrote {out}")
    print(f"Inputs, in order: {', '.join(parts.inputs or [])}")
    print(f"Outputs: {', '.join(parts.outputs or [])}")
    if parts.floor is not None and kind != "onnx":
        print(f"Note: nfs raises a forecast below {parts.floor:g} to that; the file does not.")
