"""Studies whose own records are withheld, so their figures are context and not targets."""

from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

import nfs_torch as nfs
from nfs_torch.learning.rule_smrgt import smrgt
from scripts.studies.scoring import beside, held_out, preset

_FULDA_KM2 = 2976
_KARUN_AT_AHVAZ = {  # test MAE and R
    "ec_uS_cm": [(98.58, 0.96), (81.63, 0.97), (78.21, 0.98), (73.39, 0.99)],
    "tds_mg_l": [(98.76, 0.81), (78.50, 0.90), (61.05, 0.97), (55.90, 0.98)],
}


def fulda_months() -> pd.DataFrame:
    """Each month's rain (mm), mean temperature, and runoff over rain."""
    months = nfs.load_record("fulda").frame.resample("MS")
    rain, runoff = months["Prec"].sum(), months["Q"].sum() * 86.4 / _FULDA_KM2
    return pd.DataFrame({"rain": rain, "heat": months["tmean"].mean(), "ratio": runoff / rain})


def flow_coefficient() -> pd.DataFrame:
    """Monthly runoff over rain on the Fulda, after Mehdi and Günal (2023).

    The inputs are rain and temperature; seven years train and three test. SMRGT takes each
    input's range and direction from the training years.
    Flaws: ANFIS fits 500 coefficients to 60 rows, and SMRGT, declared best, has no test period.
    """
    months = fulda_months()
    train, test = months[:"1985"], months["1986":]
    y, observed = train.pop("ratio"), test.pop("ratio")
    models = {
        "anfis": nfs.ANFISRegressor(n_sets=5),
        "gpr": nfs.GPRRegressor(),
        "linear": nfs.LinearRegressor(),
    }
    pairs = {name: (observed, m.fit(train, y).predict(test)) for name, m in models.items()}
    strongest_first = train.corrwith(y).sort_values(key=abs, ascending=False)
    inputs = {
        name: (train[name].min(), train[name].max(), 1 if r > 0 else -1)
        for name, r in strongest_first.items()
    }
    rows = torch.tensor(test[list(inputs)].to_numpy().copy())
    pairs["smrgt"] = observed, smrgt(inputs, ("ratio", 0, 1))(rows).detach().numpy()[:, 0]
    paper = {
        "anfis": (0.1567, 0.1215, 0.561),
        "gpr": (0.201, 0.1579, 0.55),
        "smrgt": (0.096, 0.0807, 0.963),
    }
    return beside(pairs, ["rmse", "mae", "pearson_r2"], paper)


def water_quality() -> pd.DataFrame:
    """EC and TDS of the Choptank River by ANFIS-DWT-GBO (2022), beside the Karun at Ahvaz.

    The inputs are principal components of the same sample's ions, pH and flow. Wavelets run over
    sample order, backwards only.
    Flaws: the paper decomposes before it splits, and its RRMSE for the GBO models is impossible.
    """
    samples = pd.read_csv(Path(__file__).with_name("choptank.csv")).drop(columns="sample_dt")
    names = ["fcm_anfis", "anfis_dwt", "anfis_gbo", "anfis_dwt_gbo"]
    same_sample = {"ordered": True, "mode": "simulation", "lags": 1, "memory": []}
    tables = {}
    for target, paper in _KARUN_AT_AHVAZ.items():
        data = samples.drop(columns=list(_KARUN_AT_AHVAZ.keys() - {target}))
        pairs = {}
        for name in [*names, "linear"]:
            model = preset(name, target, split=[0.55, 0.15, 0.3], **same_sample)
            steps = ["pca", model.features] if "dwt" in name else ["pca"]
            pairs[name] = held_out(replace(model, features=steps), data)
        pairs["linear, no PCA"] = held_out(model, data)
        tables[target] = beside(pairs, ["mae", "pearson_r"], dict(zip(names, paper, strict=True)))
    return pd.concat(tables)


def rainfall_runoff() -> pd.DataFrame:
    """Tomorrow's flow of the Leaf River from rain and flow, after El Mezouary et al. (2021).

    The paper describes the deep encoders but gives no results for them.
    Flaws: the width was chosen on test error, and there is no persistence baseline.
    """
    data = nfs.load_record("leaf_river").frame[["P", "Q"]]
    names = ["mlp3", "cnn", "rnn", "lstm", "attention", "tsk", "linear", "persistence"]
    pairs = {name: held_out(preset(name, "Q", lags={"target": 3}), data) for name in names}
    return beside(pairs, ["nse", "rmse"], {"mlp3": [0.83]})


def monthly_flow() -> pd.DataFrame:
    """Next month's flow of the Fulda from the last three, after Yilmaz et al. (2024).

    Flaws: the paper picks its settings on test NSE, and least squares solves its PSO problem.
    """
    data = nfs.load_record("fulda").frame[["Q"]].resample("MS").mean()
    task = {"lags": 3, "split": [0.55, 0.15, 0.3]}
    swarm = nfs.NetworkRegressor({"linear": {}}, learner=nfs.Population("pso", 8, 100))
    models = {"pso": nfs.Forecaster(swarm, "Q", **task)}
    for name in ["svr", "bspso", "linear", "seasonal", "persistence"]:
        models[name] = preset(name, "Q", **task)
    pairs = {name: held_out(model, data) for name, model in models.items()}
    return beside(pairs, ["nse", "rmse"], {"pso": [0.512], "bspso": [0.691]})


def pop_fnn() -> pd.DataFrame:
    """POP-FNN's rules beside ANFIS's: a flashy stream's flow from two days' rain, two sets each.

    POP-FNN learns the logarithm, since nearly all raw flows fall in the lower of two sets.
    In the published example, POP-FNN concludes low, low, high and high, where ANFIS has equations
    such as -5.228 x1 - 0.851 x2 + 5.153.
    Flaws: the example gives neither its sets nor a score, so it shows only what is easier to read.
    """
    data = nfs.load_record("usgs_flashy").frame
    task = {"mode": "simulation", "lags": 2, "memory": [], "model.n_sets": 2}
    models = {
        "pop_fnn": preset("pop_fnn", "Q", transform="log", **task, **{"model.output_sets": 2}),
        "anfis": preset("anfis", "Q", **task),
    }
    pairs = {name: held_out(model, data) for name, model in models.items()}
    for name, model in models.items():
        print(name, nfs.explain(model, data), "", sep="\n")
    return beside(pairs, ["nse", "rmse"], {})
