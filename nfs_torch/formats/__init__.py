"""Models as files: model files, MATLAB's ``.fis``, rules as text, and ONNX."""

from nfs_torch.formats.describing import describe
from nfs_torch.formats.fis_reader import read_fis
from nfs_torch.formats.fis_writer import write_fis
from nfs_torch.formats.model_file import load_model, save_model
from nfs_torch.formats.onnx_writer import write_onnx
from nfs_torch.formats.rule_text import read_rules, write_rules

__all__ = [
    "describe", "load_model", "read_fis", "read_rules", "save_model", "write_fis", "write_onnx",
    "write_rules",
]  # fmt: skip
