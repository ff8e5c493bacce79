"""Every model and covariance that both have, on real tables, to seven digits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.outliers_influence import variance_inflation_factor

import ogive

PRICE = "np.log(price) ~ np.log(carat) * cut + color + depth + table"
SURVIVAL = "Survived ~ Age * Sex + C(Pclass) + SibSp + np.log1p(Fare)"


@pytest.fixture(scope="module")
def diamonds(data):
    return pd.read_csv(data / "tables" / "diamonds.csv")[::10]


@pytest.fixture(scope="module")
def titanic(data):
    return pd.read_csv(data / "tables" / "titanic.csv").dropna(subset=["Age", "Embarked"])


def agree(result, peer):
    table = result.table().set_index("term")
    assert sorted(table.index) == sorted(peer.params.index)
    theirs = np.c_[peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()]
    assert_allclose(table.loc[peer.params.index], theirs, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("weight", [None, "carat"])
@pytest.mark.parametrize("cov", ["classical", "HC0", "HC1", "HC2", "HC3", "cluster"])
def test_linear(cov, weight, diamonds):
    formula, clustered = PRICE, cov == "cluster"
    frame = diamonds.assign(batch=diamonds.index // 500)
    model = smf.wls(formula, frame, weights=frame[weight] if weight else 1.0)
    groups = {"groups": frame.batch} if clustered else None
    peer = model.fit(cov_type=cov.replace("classical", "nonrobust"), cov_kwds=groups, use_t=True)
    result = ogive.infer(
        frame, formula, cov=cov, weight=weight, cluster="batch" if clustered else None
    )
    agree(result, peer)
    ours = [result.r_squared, result.adj_r_squared, result.log_likelihood, result.model_test[0]]
    assert_allclose(ours, [peer.rsquared, peer.rsquared_adj, peer.llf, peer.fvalue], rtol=1e-7)


@pytest.mark.parametrize("cov", ["classical", "HC0", "cluster"])
def test_logistic(cov, titanic):
    groups = {"cov_kwds": {"groups": pd.factorize(titanic.Ticket)[0]}} if cov == "cluster" else {}
    kind = cov.replace("classical", "nonrobust")
    peer = smf.logit(SURVIVAL, titanic).fit(disp=0, tol=1e-12, cov_type=kind, **groups)
    options = {"cov": "HC1", "cluster": "Ticket"} if groups else {"cov": cov}
    result = ogive.infer(titanic, SURVIVAL, **options)
    agree(result, peer)
    ours = [result.log_likelihood, result.aic, result.bic, result.r_squared]
    assert_allclose(ours, [peer.llf, peer.aic, peer.bic, peer.prsquared], rtol=1e-7)
    hypothesis = "Age = 1e-1 * SibSp, C(Pclass)[T.2] = -1"
    theirs = peer.wald_test(hypothesis, scalar=True)
    test = result.wald([{"Age": 1, "SibSp": -0.1}, {"C(Pclass)[T.2]": 1}], [0, -1])
    assert_allclose(test[::3], [theirs.statistic, theirs.pvalue], rtol=1e-7)


def test_proportions_get_robust_errors(titanic):
    frame = titanic.assign(share=titanic.Fare.rank(pct=True))
    peer = smf.glm("share ~ Age + C(Pclass)", frame, family=sm.families.Binomial())
    result = ogive.infer(frame, "share ~ Age + C(Pclass)", loss="logistic")
    agree(result, peer.fit(cov_type="HC0", tol=1e-13))
    assert result.cov == "HC0"
    assert np.isnan(result.aic)


def test_frequency_weights_and_offset(titanic):
    frame = titanic.assign(count=titanic.Parch + 1, known=titanic.Age / 50)
    peer = smf.glm(
        SURVIVAL, frame, family=sm.families.Binomial(), freq_weights=frame["count"],
        offset=frame.known,
    ).fit(tol=1e-13)  # fmt: skip
    result = ogive.infer(frame, SURVIVAL, weight="count", weight_type="frequency", offset="known")
    agree(result, peer)
    assert_allclose([result.aic, result.null_deviance], [peer.aic, peer.null_deviance], rtol=1e-7)


@pytest.mark.parametrize("cov", ["classical", "HC0"])
def test_multinomial(cov, titanic):
    formula = "Pclass ~ Age + SibSp + Survived"
    kind = cov.replace("classical", "nonrobust")
    peer = smf.mnlogit(formula, titanic).fit(disp=0, tol=1e-12, cov_type=kind)
    result = ogive.infer(titanic, formula, loss="softmax", cov=cov)
    theirs = np.c_[np.ravel(peer.params.T), np.ravel(peer.bse.T)]
    assert_allclose(result.table()[["estimate", "std_error"]], theirs, rtol=1e-7)
    assert_allclose([result.aic, result.bic], [peer.aic, peer.bic], rtol=1e-9)
    assert_allclose(result.predict(titanic)["estimate"], peer.predict(titanic), rtol=1e-7)
    effects, margins = result.marginal_effects(titanic), peer.get_margeff()
    assert_allclose(effects.estimate, margins.margeff.ravel(), rtol=1e-6)
    assert_allclose(effects.std_error, margins.margeff_se.ravel(), rtol=1e-6)


def test_marginal_effects_and_intervals(titanic):
    formula = "Survived ~ Sex + Age + Fare"
    peer, result = smf.logit(formula, titanic).fit(disp=0), ogive.infer(titanic, formula)
    effects, margins = result.marginal_effects(titanic), peer.get_margeff(dummy=True)
    assert effects.contrast.tolist() == ["male - female", "slope", "slope"]
    theirs = np.c_[margins.margeff, margins.margeff_se]
    assert_allclose(effects[["estimate", "std_error"]], theirs, rtol=1e-6)
    theirs = peer.get_prediction(titanic).summary_frame(alpha=0.1)
    assert_allclose(result.predict(titanic, level=0.9), theirs, rtol=1e-7)
    assert_allclose(result.odds_ratios()[["conf_low", "conf_high"]], np.exp(peer.conf_int()))


def test_variance_inflation(diamonds):
    columns = ["carat", "depth", "table", "x"]
    matrix = sm.add_constant(diamonds[columns]).to_numpy()
    theirs = [variance_inflation_factor(matrix, k) for k in range(1, 5)]
    assert_allclose(ogive.infer(diamonds, "price ~ " + "+".join(columns)).vif().vif, theirs)
    # A factor's is a ratio of determinants of the columns' correlations.
    correlations = pd.get_dummies(diamonds[["carat", "cut"]], drop_first=True).corr().to_numpy()
    ratio = np.linalg.det(correlations[1:, 1:]) / np.linalg.det(correlations)
    assert_allclose(ogive.infer(diamonds, "price ~ carat + cut").vif().vif, [ratio, ratio])
