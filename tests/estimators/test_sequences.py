"""Encoders that run once over a record."""

from functools import partial

import numpy as np
import pytest
import torch

import nfs_torch as nfs
from nfs_torch.baselines import Attention
from nfs_torch.estimators.network import ENCODERS
from nfs_torch.features.samples import Samples, Windows, evaluate
from nfs_torch.learning.learners.gradient import shuffled
from nfs_torch.learning.learners.stretches import stretch_batches


def records(lengths=(300, 9, 170), window=5):
    starts = np.cumsum([0, *lengths[:-1]])
    each = [(s, end) for s, n in zip(starts, lengths, strict=True) for end in range(s + 4, s + n)]
    first, ends = torch.tensor(each).T
    return Windows(torch.randn(sum(lengths), 2, dtype=torch.float64), ends, window, first)


def forecaster(kind, epochs=2, **settings):
    layers = {kind: {"hidden": 8}, "linear": {}}
    return nfs.Forecaster(nfs.NetworkRegressor(layers, max_epochs=epochs, **settings), "Q")


@pytest.fixture(scope="module")
def record():
    return nfs.load_record("fulda").frame[["Prec", "Q"]][:500]


@pytest.mark.parametrize("kind", ENCODERS)
def test_one_pass_gives_what_each_whole_past_gives_alone(kind):
    x = records()
    encoder = ENCODERS[kind](2, hidden=8, reads_records=True).double().eval()
    together = evaluate(encoder, x, batch_size=50)
    for row in (0, 140, 295, 298, len(x) - 1):
        past = x.series[x.starts[row] : x.ends[row] + 1]
        torch.testing.assert_close(together[row], encoder(past[None])[0])


def test_attention_sees_exactly_its_reach():
    x = torch.randn(1, 400, 2, requires_grad=True)
    states = Attention(2, hidden=8, reads_records=True, reach=20).states(x)
    for step in (127, 128, 399):
        (gradient,) = torch.autograd.grad(states[0, step].square().sum(), x, retain_graph=True)
        assert gradient[0].any(1).nonzero()[:, 0].tolist() == list(range(step - 21, step + 1))


def test_an_epoch_has_each_row_once_after_a_warm_up_in_its_own_record():
    x = records()
    train = Samples(x, x.ends[:, None].double())
    cuts = []
    for epoch in (1, 2):
        order = partial(shuffled, seeds=torch.tensor(0), number=epoch)
        batches = list(stretch_batches(train, 40, 3, order))
        ends, starts = (torch.cat([getattr(b.x, k) for b in batches]) for k in ("ends", "starts"))
        assert torch.cat([batch.y for batch in batches])[:, 0].tolist() == ends.tolist()
        assert ends.sort().values.tolist() == x.ends.tolist()
        assert (starts[ends.argsort()] >= x.starts).all()
        assert ((ends - starts).min(), (ends - starts).max()) == (4, 4 + 39)
        assert max(len(batch.x.starts.unique()) for batch in batches) <= 3
        cuts.append(starts.unique().tolist())
    assert cuts[0] != cuts[1]


@pytest.mark.parametrize("kind", ENCODERS)
def test_a_saved_network_forecasts_the_same_from_any_start_of_the_future(kind, record, tmp_path):
    fitted = forecaster(kind).fit(record)
    fitted.save(tmp_path / "model")
    early = nfs.Forecaster.load(tmp_path / "model").predict(record[:300])["simulated"]
    assert early.tolist() == pytest.approx(fitted.predict(record)["simulated"][: len(early)])


def test_an_lstm_remembers_more_than_its_warm_up(record):
    fitted = forecaster("lstm", window=3).fit(record)
    wetter = record.copy()
    wetter.iloc[-20, 0] += 20
    before, after = (fitted.predict(data)["simulated"].iloc[-1] for data in (record, wetter))
    assert abs(before - after) > 1e-4


def test_a_resumed_fit_keeps_its_average(record, tmp_path):
    whole = forecaster("lstm", 6).fit(record)
    forecaster("lstm", 3).fit(record, checkpoint=tmp_path / "state")
    resumed = forecaster("lstm", 6).fit(record, checkpoint=tmp_path / "state")
    assert resumed.predict(record).equals(whole.predict(record))


def test_averaging_follows_its_recursion():
    x, steps = torch.randn(20, 1), []
    for share, epochs in [(0.0, k) for k in range(1, 9)] + [(0.5, 8)]:
        torch.manual_seed(0)
        layer, learner = torch.nn.Linear(1, 1), nfs.Gradient("sgd", 0.1, None, averaging=share)
        learner.fit(layer, (x, 3 * x), max_epochs=epochs)
        steps.append(layer.weight.item())
    average = 0.0
    for number, weight in enumerate(steps[:-1], 1):
        average += max(0.5, 4 / (number + 3)) * (weight - average)
    assert steps[-1] == pytest.approx(average, rel=1e-5)


def test_an_ensemble_is_the_mean_of_networks_from_other_seeds(record, tmp_path):
    three = forecaster("lstm", ensemble=3).fit(record)
    three.save(tmp_path / "model")
    predictor = nfs.Forecaster.load(tmp_path / "model").models_.predictors[0]
    model, (x, _) = predictor.model, predictor.windows(three.tables(record)[0])
    each = [evaluate(model.replace(core=member), x)[:, 0] for member in model.core.members]
    assert len({round(own[-1].item(), 6) for own in each}) == 3
    expected = torch.stack(each).mean(0).clamp_min(0)
    assert three.predict(record)["simulated"].tolist() == pytest.approx(expected.tolist())
