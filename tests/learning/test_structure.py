import pytest
import torch

from nfs_torch.fuzzy import Grid
from nfs_torch.fuzzy.antecedents.focus import Focus, unwarped, warped
from nfs_torch.learning import cluster_rules, grid_rules
from nfs_torch.learning.structure.antecedents import View, forward_selection
from nfs_torch.learning.structure.clustering import CLUSTERINGS, c_means_log_memberships

BLOBS = torch.tensor([[0.0, 0.0], [0.0, 10.0], [10.0, 5.0]], dtype=torch.float64)


def noise(*shape):
    return torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def blobs():
    return BLOBS.repeat(100, 1) + 0.3 * noise(300, 2)


def test_a_row_on_a_c_means_center_belongs_to_it_alone():
    rows = torch.tensor([[0.0], [1.0]], dtype=torch.float64)
    degrees = c_means_log_memberships((torch.tensor([[0.0], [3.0]]) - rows.mT).square())
    assert degrees.exp().mT.tolist() == [pytest.approx([1, 0]), pytest.approx([0.8, 0.2])]


@pytest.mark.parametrize("init", CLUSTERINGS)
def test_clustering_finds_blobs_in_any_units(init):
    units = torch.tensor([1e3, 1e-2])
    centers = cluster_rules(blobs() * units, 3, init=init).sets.centers / units
    assert torch.cdist(BLOBS, centers).amin(1).max() < 0.3


@pytest.mark.parametrize("init", CLUSTERINGS)
def test_two_distinct_rows_give_two_rules(init):
    centers = cluster_rules(BLOBS[:2].repeat(20, 1), 8, init=init).sets.centers
    assert sorted(centers.round(decimals=6).tolist()) == BLOBS[:2].tolist()


def test_c_means_keeps_its_centers_apart_on_many_inputs():
    x = noise(400, 60) + torch.tensor([-0.5, 0.5]).repeat(200).unsqueeze(-1)
    assert torch.pdist(cluster_rules(x, 2, init="fcm").sets.centers).item() > 5  # truly 7.7


def test_subtractive_clustering_chooses_how_many_rules():
    assert cluster_rules(blobs(), 20, init="subtractive").n_rules == 3


@pytest.mark.parametrize("wrong", [{"n_rules": 0}, {"radius": 0}, {"init": "other"}])
def test_bad_settings_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        cluster_rules(blobs(), **wrong)


def test_a_large_grid_keeps_the_cells_that_hold_data():
    assert isinstance(grid_rules(blobs(), 3, max_rules=9), Grid)
    assert grid_rules(blobs(), 3, max_rules=8).rules.tolist() == [[1, 1], [1, 3], [3, 2]]
    with pytest.raises(ValueError, match="59,049 rules"):
        grid_rules(noise(20, 10), 3)


def test_a_constant_input_gets_usable_sets():
    x = torch.cat([blobs(), torch.full((300, 1), 0.1)], 1)
    assert grid_rules(x).covered(x.mT).isfinite().all()


def test_forward_selection_skips_a_copy_of_a_chosen_input():
    x = noise(500, 4)
    x[:, 1] = x[:, 0]
    assert forward_selection(x, 3 * x[:, :1] + x[:, 3:], 2) == [0, 3]


def test_only_skewed_inputs_are_warped():
    x = noise(2000, 2)
    x[:, 1] = x[:, 1].exp()
    view = View.fit(x, x[:, :1], None, warp=True)
    focus = view.around(cluster_rules(view.seen(x), 2))
    assert isinstance(focus, Focus)
    seen = warped(x.mT, focus.warp)
    assert torch.corrcoef(torch.stack([seen[0], x[:, 0]]))[0, 1] == pytest.approx(1)
    assert seen[1].pow(3).mean() < 1
    torch.testing.assert_close(unwarped(seen, focus.warp), x.mT)


@pytest.mark.parametrize("inputs", [2, 5, 7, 12, 60])
def test_c_means_keeps_its_centers_apart_on_unrelated_inputs(inputs):
    x = torch.rand(1000, inputs, generator=torch.Generator().manual_seed(0), dtype=torch.float64)
    assert torch.pdist(cluster_rules(x, 6, init="fcm").sets.centers).min() > 0.1
