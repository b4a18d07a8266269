"""Models as files for other programs: MATLAB's ``.fis``, rules as text, and ONNX."""

from nfs_torch.formats.fis.reader import read_fis
from nfs_torch.formats.fis.writer import write_fis
from nfs_torch.formats.inputs import write_inputs
from nfs_torch.formats.onnx import write_onnx
from nfs_torch.formats.text.rule_file import read_rules, write_rules
from nfs_torch.rules.describing import describe

__all__ = [
    "describe",
    "read_fis",
    "read_rules",
    "write_fis",
    "write_inputs",
    "write_onnx",
    "write_rules",
]
