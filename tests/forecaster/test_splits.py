from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from nfs_torch import Forecaster, LinearRegressor
from nfs_torch.data import as_table
from nfs_torch.evaluation.backtest import backtest
from nfs_torch.features.events import find_events
from nfs_torch.features.splits import TEST, TRAIN, UNUSED, VALIDATION, Scheme, periods


def labels(record, *name, **settings):
    table = as_table(record)
    return periods(table, Scheme(*name, **settings).divide([table], "Q"))


def test_shares_count_from_the_targets_first_value_to_its_last(river):
    record = river(120)
    record.iloc[100:, 1] = np.nan
    assert labels(record).tolist() == [TRAIN] * 70 + [VALIDATION] * 15 + [TEST] * 35


def test_dates_start_the_periods(river):
    period = labels(river(100), split=["2001-02-01", "2001-03-01"])
    assert np.bincount(period).tolist() == [31, 28, 41]


@pytest.mark.parametrize(("scheme", "count", "times"), [("kfold", 5, 1), ("leave_p", 10, 4)])
def test_every_row_is_tested_equally_often(river, scheme, count, times):
    assert Forecaster(scheme=scheme).n_folds == count
    tested = sum(labels(river(103), scheme, fold=k) == TEST for k in range(count))
    assert set(tested) == {times}


def test_rolling_origins_train_on_the_past_alone(river):
    for fold in range(5):
        period = labels(river(120), "rolling", fold=fold)
        assert (np.diff(period) >= 0).all()
        assert (period == TEST).nonzero()[0].tolist() == list(range(20 * fold + 20, 20 * fold + 40))


def test_samples_next_to_a_test_block_are_purged():
    record = pd.DataFrame({"Q": np.arange(500.0)})
    ready = Forecaster(None, "Q", features="wavelet", scheme="kfold", fold=2).prepare(record)
    targets = set(ready.train.y[:, 0].tolist())
    # Rows 200 to 299 are tested, and a sample reads the 4 + 7 rows before its target.
    assert set(range(150, 350)) - targets == set(range(189, 311))


@pytest.mark.parametrize("rain", [None, "rain"])
def test_no_event_straddles_a_split(river, rain):
    record = river(1000)
    events = find_events(as_table(record), "Q", rain)
    folds = np.array([labels(record, "events", fold=k, rain=rain) for k in range(5)])
    for first, last in events:
        assert (folds[:, first : last + 1] == folds[:, [first]]).all()
        assert (folds[:, first] == TEST).sum() == 1
    assert (folds[0] != UNUSED).sum() == sum(last - first + 1 for first, last in events) > 100


def test_a_backtest_pools_the_test_forecasts_of_fresh_fits(river):
    record, forecaster = river(), Forecaster(LinearRegressor(), "Q", scheme="kfold", horizon=2)
    result = backtest(forecaster, record)
    rows = result.predictions.query("lead == 1")
    assert rows["time"].tolist() == record.index[4:].tolist()
    error = ((rows["simulated"] - rows["observed"]) ** 2).mean()
    assert result.summary["nse"].iloc[0] == pytest.approx(1 - error / rows["observed"].var(ddof=0))
    alone = replace(forecaster, fold=3).fit(record).score(record)
    assert result.metrics.query("fold == 3")["nse"].tolist() == alone["nse"].tolist()
    assert not hasattr(forecaster, "models_")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheme": "shuffled"}, "would leak"),
        ({"scheme": "random"}, "scheme must be one of"),
        ({"fold": 1}, "fold must be a whole number from 0 to 0"),
        ({"scheme": "kfold", "fold": 5}, "from 0 to 4"),
        ({"scheme": "kfold", "folds": 500}, "too few for 500 folds"),
        ({"scheme": "leave_p", "folds": 40, "held_out": 20}, "past the limit"),
        ({"split": [70, 15, 15]}, "add up to 1"),
        ({"split": ["1/2/2001", "1/3/2001"]}, "YYYY-MM-DD"),
        ({"split": ["1990-01-01", "2001-06-01"]}, "after the record does"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(river, settings, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(LinearRegressor(), "Q", **settings).fit(river())
