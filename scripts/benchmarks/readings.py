"""What screening sets aside, and how well intervals hold. Name parts to run only those.

The basins are read from the folder that ``NFS_REFERENCE_DATA`` names, laid out as
docs/benchmarks.md says. Without it, only the built-in daily records are used.
"""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import nfs_torch as nfs
from nfs_torch.data import RECORDS, Table, as_table
from nfs_torch.features.splits import SPLITS, periods
from scripts.benchmarks.skill import REFERENCE, show

SLIPS = 5  # for each series, column, period and factor


def rivers() -> list[Table]:
    """The built-in daily records, and the development basins."""
    tables = [nfs.load_record(name) for name, record in RECORDS.items() if record.step == "D"]
    for path in sorted(REFERENCE.glob("basins/*/*.parquet")) if REFERENCE else ():
        tables.append(replace(as_table(pd.read_parquet(path)), name=path.stem, target="flow"))
    return tables


def true_readings() -> None:
    """How many true readings are set aside, or doubted for a step, and what that does to skill."""
    rows = []
    for table in rivers():
        for inputs, names in {"all": None, "flow alone": []}.items():
            row = {"inputs": inputs}
            for screen in False, True:
                fitted = nfs.Forecaster(nfs.LinearRegressor(), inputs=names, screen=screen)
                row[f"NSE, screen={screen}"] = fitted.fit(table).score(table)["nse"].iloc[-1]
            recipe = fitted.models_.predictors[0].recipe
            _, aside, late = np.sum([recipe.screened(table, name) for name in recipe.lags], (0, 2))
            rows.append(row | {"series": 1, "set aside": aside, "doubted": late})
    how = {name: "median" if "NSE" in name else "sum" for name in list(rows[0])[1:]}
    show("True readings, and median test scores", pd.DataFrame(rows).groupby("inputs").agg(how))


def slips() -> None:
    """The share of injected slips that is set aside, with limits fitted to the spoilt record."""
    draws, rows = np.random.default_rng(0), []
    for table in rivers():
        period = periods(table, nfs.Forecaster().prepare(table).periods)
        rain = next(name for name in table.frame if name.lower() in ("p", "prec", "precip"))
        for kind, name in {"flow": str(table.target), "rain": rain}.items():
            true = table.frame[name].to_numpy()
            for factor in 100, 1000:
                each = [np.flatnonzero((period == k) & (true > 0)) for k in range(3)]
                chosen = np.concatenate([draws.choice(own, SLIPS, False) for own in each])
                values = true.copy()
                values[chosen] *= factor
                spoilt = replace(table, frame=table.frame.assign(**{name: values}))
                aside = nfs.Forecaster().prepare(spoilt).recipe.screened(spoilt, name).aside
                assert not np.delete(aside, chosen).any(), table.name
                rows += [
                    (kind, factor, SPLITS[period[k]], aside[k], values[k] > 3 * np.nanmax(true))
                    for k in chosen
                ]
    found = pd.DataFrame(rows, columns=["column", "factor", "period", "caught", "large"])
    for title, part in {"all": found, "over 3 times the record": found[found["large"]]}.items():
        caught = part.pivot_table("caught", ["column", "factor"], "period", sort=False)
        show(f"Share caught of {len(part):,} slips ({title})", caught)


def intervals() -> None:
    """Coverage of 90% intervals over three years, after a short or a dry validation period."""
    rows = []
    for table in rivers()[::3]:
        flow = table.frame[table.target].iloc[:2555]
        for kind, days in {"30 days": 30, "the driest 120 days": 120}.items():
            end = (
                flow.rolling(days).max().iloc[1095:1460].idxmin() if days > 30 else flow.index[1200]
            )
            if pd.isna(end) or flow[:end].tail(days).isna().any():
                continue
            test = end + pd.Timedelta(days=1)
            split = [str(test - pd.Timedelta(days=days)), str(test)]
            record = replace(table, frame=table.frame[: test + pd.Timedelta(days=1095)])
            scores = nfs.Forecaster(split=split).fit(record).score(record)
            rows.append((kind, scores["coverage"].iloc[-1]))
    found = pd.DataFrame(rows, columns=["validation", "coverage"]).groupby("validation")
    show("Test coverage of the default model", found["coverage"].describe(percentiles=[0.1, 0.5]))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["true_readings", "slips", "intervals"]:
        globals()[part]()
