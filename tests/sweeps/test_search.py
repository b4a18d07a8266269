"""The TPE search learns from validation scores alone, and resumes where it was stopped."""

import pandas as pd
import pytest

from nfs_torch import Forecaster, Hybrid, TSKRegressor, load_record
from nfs_torch.evaluation import tpe_sweep
from nfs_torch.evaluation.batches import TrialBatch

RECORD = load_record("fulda").frame[["Prec", "Q"]][:400]


def suggest(trial):
    learner = Hybrid(ridge=trial.suggest_float("ridge", 1e-3, 1e9, log=True))
    return Forecaster(TSKRegressor(2, learner=learner, max_epochs=1), "Q", lags=2)


def test_later_settings_beat_the_random_ones_and_the_test_period_has_no_say():
    found = tpe_sweep(suggest, RECORD, 40)
    scores = found.trials["validation_nse"]
    assert scores[20:].mean() > scores[:10].mean()
    assert found.ranking["validation_nse"].iloc[0] == scores.max()
    altered = RECORD.copy()
    altered.iloc[-40:] *= 1.5
    pd.testing.assert_frame_equal(tpe_sweep(suggest, altered, 40).ranking, found.ranking)


def test_a_stopped_search_goes_on_as_if_it_had_never_stopped(tmp_path):
    fitted = []

    def launch(work):
        if len(fitted) == 2 and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        fitted.append(len(work.models))
        TrialBatch.__call__(work)

    with pytest.raises(KeyboardInterrupt):
        tpe_sweep(suggest, RECORD, 14, tmp_path, batch=4, launch=launch)
    resumed = tpe_sweep(suggest, RECORD, 14, tmp_path, batch=4, launch=launch)
    assert fitted == [4, 4, 4, 2]
    pd.testing.assert_frame_equal(resumed.ranking, tpe_sweep(suggest, RECORD, 14, batch=4).ranking)


def test_a_failing_setting_stops_no_other():
    def sometimes(trial):
        shape = trial.suggest_categorical("membership", ["round", "gaussian"])
        return Forecaster(TSKRegressor(2, membership=shape, max_epochs=1), "Q")

    ranking = tpe_sweep(sometimes, RECORD, 12).ranking
    assert ranking[["membership", "failed"]].to_numpy().tolist() == [["gaussian", 0], ["round", 1]]
