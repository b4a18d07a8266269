import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter


@pytest.fixture(scope="session")
def river():
    """Makes a record whose flow is a linear reservoir fed by the previous step's rain."""

    def river(rows=400, step="D", seed=0, gain=1.0, noise=0.05, **options):
        draws = np.random.default_rng(seed)
        rain = draws.exponential(4, rows) * (draws.random(rows) < 0.4)
        flow = gain * lfilter([0, 0.3], [1, -0.7], rain) + 1 + draws.normal(0, noise, rows)
        times = pd.date_range("2001-01-01", periods=rows, freq=step, **options)
        return pd.DataFrame({"rain": rain, "Q": flow}, times)

    return river


@pytest.fixture(scope="session")
def fitted_state():
    """Everything that a forecaster has learnt, in a form that can be compared."""

    def fitted_state(forecaster):
        predictor = forecaster.models_.predictors[0]
        tensors = {name: t.numpy().tobytes() for name, t in predictor.state_dict().items()}
        recipe = predictor.recipe
        steps = [step.fitted for step in recipe.steps]
        return tensors, repr(recipe), steps, predictor.floor, predictor.threshold

    return fitted_state
