"""Scikit-learn estimators: the user's units in, the user's units out."""

from nfs_torch.estimators.classical import (
    BoostedTreesRegressor,
    GPRRegressor,
    LinearRegressor,
    SVRRegressor,
)
from nfs_torch.estimators.fuzzy import (
    ANFISClassifier,
    ANFISRegressor,
    TSKClassifier,
    TSKRegressor,
)
from nfs_torch.estimators.mamdani import MamdaniClassifier, MamdaniRegressor
from nfs_torch.estimators.network import NetworkRegressor
from nfs_torch.estimators.outside import ModuleRegressor, ScikitModel
from nfs_torch.estimators.series import ARIMA, Persistence, SeasonalMean

__all__ = [
    "ARIMA", "ANFISClassifier", "ANFISRegressor", "BoostedTreesRegressor", "GPRRegressor",
    "LinearRegressor", "MamdaniClassifier", "MamdaniRegressor", "ModuleRegressor",
    "NetworkRegressor", "Persistence", "SVRRegressor", "ScikitModel", "SeasonalMean",
    "TSKClassifier", "TSKRegressor",
]  # fmt: skip
