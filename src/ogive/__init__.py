"""Exact, fast linear and logistic regression for tables and text."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Each public name is imported on first use: Numba and scikit-learn take a second to load.
_HOMES = {
    "BagOfWords": "ogive.estimators.bag_of_words",
    "ConvergenceWarning": "ogive.errors",
    "DataWarning": "ogive.errors",
    "GD": "ogive.solvers.textbook.methods",
    "InputError": "ogive.errors",
    "LinearRegression": "ogive.estimators.linear",
    "LinearRegressionCV": "ogive.estimators.cross_validated",
    "LogisticRegression": "ogive.estimators.logistic",
    "LogisticRegressionCV": "ogive.estimators.cross_validated",
    "Model": "ogive.model.model",
    "fit": "ogive.fitting.tables",
    "RegressionTable": "ogive.inference.results.side_by_side",
    "SGD": "ogive.solvers.textbook.methods",
    "infer": "ogive.inference.infer",
    "least_squares": "ogive.arrays",
    "load": "ogive.model.model",
    "path": "ogive.estimators.path",
}
_MODULES = ("calculus", "plots")
__all__ = sorted([*_HOMES, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"ogive.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'ogive' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
