"""Rules in words, plots and the HTML report."""

from nfs_torch.report.page import write_report

__all__ = ["write_report"]
