import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

import nfs_torch as nfs
from nfs_torch import Forecaster


@pytest.fixture
def iris():
    data = load_iris(as_frame=True)  # the sepals alone leave some errors to score
    return data.data.iloc[:130, :2].assign(species=data.target_names[data.target[:130]])


@pytest.mark.parametrize("model", ["linear", DecisionTreeClassifier(max_depth=2)], ids=repr)
def test_the_scores_are_scikit_learns(iris, model):
    predictions, scores = Forecaster(model, "species").fit(iris).evaluate(iris)
    for split, rows in predictions.groupby("split"):
        y, chances = rows["observed"], rows.filter(like="p(").to_numpy()
        expected = {
            "accuracy": metrics.accuracy_score(y, rows["predicted"]),
            "balanced_accuracy": metrics.balanced_accuracy_score(y, rows["predicted"]),
            "auc": metrics.roc_auc_score(y, chances, multi_class="ovr"),
            "log_loss": metrics.log_loss(y, chances.clip(1e-15)),
        }
        assert dict(scores.set_index("split").loc[split, list(expected)]) == pytest.approx(expected)
    assert "nse" not in scores


@pytest.mark.parametrize("settings", [{"fold": 3}, {"scheme": "kfold", "fold": 2}])
def test_every_split_holds_the_classes_in_proportion(iris, settings):
    rows = Forecaster("linear", "species", **settings).fit(iris).evaluate(iris)[0]
    counts = pd.crosstab(rows["split"], rows["observed"])
    expected = np.outer(counts.sum(axis=1), counts.sum()) / len(iris)
    assert (abs(counts - expected) <= 1).all(axis=None)


def test_the_inputs_of_test_rows_change_nothing_fitted(iris, fitted_state):
    forecaster = Forecaster(nfs.TSKRegressor(max_epochs=2), "species").fit(iris)
    before = fitted_state(forecaster)
    iris.iloc[forecaster.evaluate(iris)[0].query("split == 'test'")["time"], :2] = 90.0
    assert fitted_state(forecaster.fit(iris)) == before


@pytest.mark.parametrize(
    ("values", "settings", "has_classes", "note"),
    [
        ([0, 1, 2], {}, True, "set task=regression"),
        ([1, 2, 3], {}, True, "set task=regression"),
        ([2, 4], {}, True, "set task=regression"),
        (["a", "b"], {}, True, "holds text"),
        ([3, 4, 5], {}, False, "set task=classification"),
        (range(11), {}, False, "set task=classification"),
        ([0.5, 1.5], {}, False, None),
        ([0, 1, 2], {"task": "regression"}, False, None),
        ([1, 2, 3], {"transform": "log"}, False, None),
        ([3, 4, 5], {"task": "classification"}, True, None),
        ([3, 4, 5], {"model": nfs.LinearClassifier()}, True, None),
    ],
)
def test_the_target_decides_the_task_and_a_note_says_so(values, settings, has_classes, note):
    table = pd.DataFrame({"x": np.sin(np.arange(66)), "y": np.resize(list(values), 66)})
    forecaster = Forecaster(**{"model": "linear", "target": "y"} | settings).fit(table)
    assert ("predicted" in forecaster.predict(table)) == has_classes
    about = [text for text in forecaster.notes_ if text.startswith("'y'")]
    assert [note in text for text in about] == [True] * bool(note)


def test_a_misspelt_label_is_named(iris):
    iris.loc[3, "species"] = "Setosa"
    notes = Forecaster("linear", "species").fit(iris).notes_
    assert "too few to learn and test: 'Setosa'." in notes[-1]


def test_a_saved_classifier_predicts_rows_without_a_class(iris, tmp_path):
    iris.insert(0, "Id", range(1, 131))
    forecaster = Forecaster(nfs.ANFISRegressor(max_epochs=2), "species", class_weight="balanced")
    forecaster.fit(iris).save(tmp_path / "model")
    again = Forecaster.load(tmp_path / "model").predict(iris.drop(columns="species"))
    assert again["observed"].isna().all()
    assert "Left out 'Id', which only counts the rows" in forecaster.notes_[0]
    assert again.filter(like="p(").equals(forecaster.predict(iris).filter(like="p("))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "svr"}, "SVRRegressor cannot predict classes"),
        ({"model": nfs.TSKRegressor(head="gaussian")}, "head does not apply"),
        ({"transform": "log"}, "transform does not apply"),
        ({"task": "clustering"}, "task"),
        ({"task": "classification", "ordered": True}, "plain table"),
        ({"class_weight": {"rose": 2}}, "class_weight names 'rose'"),
    ],
)
def test_what_classes_cannot_do_is_refused(iris, settings, message):
    with pytest.raises(ValueError, match=message):
        Forecaster(**{"model": "linear", "target": "species"} | settings).fit(iris)
