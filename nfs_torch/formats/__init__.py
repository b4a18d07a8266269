"""Models as files."""

from nfs_torch.formats.model_file import load_model, save_model

__all__ = ["load_model", "save_model"]
