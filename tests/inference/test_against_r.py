"""Against R with sandwich, nnet and logistf. reference.R wrote the numbers."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ogive

_LINES = Path(__file__).with_name("reference.tsv").read_text().replace("NA", "nan").splitlines()
R = {key: np.array(numbers, float) for key, *numbers in (line.split("\t") for line in _LINES)}
MODELS = {
    "linear": ("y ~ x + log(z) + a * b", {}),
    "weighted": ("y ~ x * a + z", {"weight": "w"}),
    "origin": ("y ~ x + z - 1", {}),
    "logistic": ("t ~ x + z + a + offset(o)", {}),
    "prior": ("t ~ x + a", {"weight": "k"}),
    "counts": ("cbind(s, m - s) ~ x + a * b", {}),
    "trials": ("I(s / m) ~ x + a", {"weight": "m", "loss": "logistic"}),
}


def same(ours, key):
    assert_allclose(np.ravel(ours), R[key], rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("name", MODELS)
def test_model(name, sample):
    formula, options = MODELS[name]
    result = ogive.infer(sample, formula, **options)
    same(result.table()[["estimate", "std_error", "statistic", "p_value"]], f"{name} table")
    scores = result.log_likelihood, result.aic, result.bic, result.deviance, result.df_residual
    same(scores, f"{name} scores")
    predicted = result.predict(sample[:3], weight=2)
    if result.model == "linear":
        fit = result.r_squared, result.adj_r_squared, result.sigma, *result.model_test[:3]
        same(fit, f"{name} fit")
        same(predicted.drop(columns="std_error").T, f"{name} predict")
    else:
        same(result.null_deviance, f"{name} fit")
        same(predicted[["estimate", "std_error"]].T, f"{name} predict")
    columns = ["standardized", "studentized", "leverage", "cooks_distance"]
    same(result.diagnostics(sample)[columns][:4].T, f"{name} rows")
    same(result.lr_tests(sample).p_value, f"{name} drop1")


@pytest.mark.parametrize("name", MODELS)
def test_sandwiches(name, sample):
    formula, options = MODELS[name]
    kinds = {cov: {"cov": cov} for cov in ("HC0", "HC1", "HC2", "HC3")}
    kinds |= {"cluster": {"cluster": "g"}, "cluster HC1": {"cluster": "g", "cov": "HC1"}}
    for key, kind in kinds.items():
        same(ogive.infer(sample, formula, **options, **kind).table().std_error, f"{name} {key}")


@pytest.mark.parametrize("formula", [key for key in R if "~" in key])
@pytest.mark.parametrize("most_dense", [0, 100])
def test_columns_and_aliasing_follow_r(formula, most_dense, sample, monkeypatch):
    monkeypatch.setattr("ogive.inference.inputs.matrix._FEW_IN_ALL", most_dense)
    same(ogive.infer(sample, formula).table().estimate, formula)


def test_nested_models(sample):
    test = ogive.infer(sample, "y ~ x").compare(ogive.infer(sample, "y ~ x * a"))
    same([test.statistic, test.p_value], "anova")


def test_multinomial(sample):
    table = ogive.infer(sample, "c ~ x + a", weight="k").table()
    assert table.outcome.tolist() == ["mid"] * 4 + ["top"] * 4
    assert_allclose(table.estimate, R["multinomial"], atol=1e-6)


def test_weighted_firth(sample):
    table = ogive.infer(sample, "t ~ x + z + a", weight="k", firth=True).table()
    ours = table[["estimate", "conf_low", "conf_high", "p_value"]].T
    assert_allclose(np.ravel(ours), R["firth"], atol=1e-6)
