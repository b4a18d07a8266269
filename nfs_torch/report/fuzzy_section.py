"""The part of a page that shows a fuzzy forecaster's sets and rules."""

from markupsafe import Markup

from nfs_torch.data import Table
from nfs_torch.forecaster import Forecaster


def fuzzy_section(name: str, forecaster: Forecaster, table: Table) -> Markup:
    """The section for one model and series."""
    return Markup()
