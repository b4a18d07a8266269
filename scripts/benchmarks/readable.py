"""Readable rules against other models on the UCI tables: ``python -m scripts.benchmarks.readable``.

It needs ``NFS_REFERENCE_DATA``, and the packages imodels and interpret-core.
"""

import numpy as np
import pandas as pd
import torch
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score
from sklearn.tree import DecisionTreeRegressor

import nfs_torch as nfs
from scripts.benchmarks.skill import SPLITS, show, uci_tables

RULES = 8


def main() -> None:
    """Print each model's mean test RMSE on each table."""
    from imodels import FIGSRegressor
    from interpret.glassbox import ExplainableBoostingRegressor

    torch.set_num_threads(1)
    models = {
        "tree of rules": nfs.TSKRegressor(RULES, init="tree"),
        "FIGS": FIGSRegressor(max_rules=RULES),  # which counts splits, so it has 9 leaves or more
        "decision tree": DecisionTreeRegressor(max_leaf_nodes=RULES, random_state=0),
        "default": nfs.TSKRegressor(),
        "ensemble": nfs.TSKRegressor(ensemble=8),
        "boosting": HistGradientBoostingRegressor(),
        "EBM": ExplainableBoostingRegressor(outer_bags=1, n_jobs=1, random_state=0),
    }
    scoring = {"cv": SPLITS, "scoring": "neg_root_mean_squared_error", "error_score": "raise"}
    data = {name: (x.to_numpy(float), y.to_numpy(float)) for name, (x, y) in uci_tables().items()}
    rmse = pd.DataFrame(
        {
            name: {key: -cross_val_score(model, *xy, **scoring).mean() for key, xy in data.items()}
            for name, model in models.items()
        }
    )
    rmse.loc["geometric mean"] = np.exp(np.log(rmse).mean())
    show("RMSE", rmse)


if __name__ == "__main__":
    main()
