"""What explaining 100,000 predictions costs, as a multiple of making them."""

import time

import numpy as np
import torch

from nfs_torch import ANFISRegressor, MamdaniRegressor, TSKRegressor
from nfs_torch.report.explanation import explain

ROWS, INPUTS, ROUNDS, TARGET = 100_000, 12, 7, 3.0
MODELS = {
    "TSK": TSKRegressor(),
    "ANFIS": ANFISRegressor(max_inputs=4),
    "Mamdani": MamdaniRegressor([4, 3, 2] + [2] * 9, max_inputs=3),
    "Mamdani, centroid": MamdaniRegressor(
        5, max_inputs=3, defuzzifier="centroid", aggregation="max"
    ),
}


def explained(model: object, x: np.ndarray) -> tuple:
    """Every row's contributions, prediction and flag."""
    why = explain(model, x)
    return why.contributions, why.prediction, why.flags


def main() -> None:
    """Print the least CPU time of each, over alternating rounds on one thread."""
    torch.set_num_threads(1)
    x = np.random.default_rng(0).gamma(2, 5, (ROWS, INPUTS))
    y = np.sqrt(x[:, 0] * x[:, 1]) + x[:, 2]
    for name, model in MODELS.items():
        model.set_params(max_epochs=1).fit(x[:3000], y[:3000])
        seconds = np.empty((ROUNDS, 2))
        for row in seconds:
            for k, work in enumerate((type(model).predict, explained)):
                began = time.process_time()
                work(model, x)
                row[k] = time.process_time() - began
        predicting, explaining = 1000 * seconds.min(0)
        print(
            f"{name}, {model.module_.n_rules} rules: predict {predicting:.0f} ms, explain "
            f"{explaining:.0f} ms, {explaining / predicting:.1f} times (target {TARGET:g})"
        )


if __name__ == "__main__":
    main()
