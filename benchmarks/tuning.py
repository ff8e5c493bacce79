"""What choosing the penalty costs: alpha="auto" beside single fits, and the CV estimators."""

import numpy as np
import pandas as pd
from sklearn import datasets, linear_model
from sklearn.model_selection import KFold, LeaveOneOut

import ogive
from benchmarks import data
from benchmarks.harness import GAP, Result, best_time, race, row, timed
from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.core.targets import class_targets
from ogive.estimators.inputs import training_design
from ogive.objective.objective import Objective
from ogive.solvers.solve import solve
from ogive.sources.memory import MemorySource
from ogive.tuning.auto import tune
from ogive.tuning.measures import row_losses

TABLES = {
    "adult.train.csv": "income",
    "bank-additional.csv": "y",
    "winequality-red.csv": "quality",
    "titanic.csv": "Survived",
    "diamonds.csv": "price",
    "california_housing.csv": "median_house_value",
}


def real_table(name):
    """Standardised numbers and categories, and the target."""
    separator = ";" if name.startswith(("bank", "wine")) else ","
    frame = pd.read_csv(data.path(f"tables/{name}"), sep=separator)
    target = frame.pop(TABLES[name]).to_numpy()
    frame = frame.drop(columns=["PassengerId", "Name", "Ticket", "Cabin"], errors="ignore")
    numbers = frame.select_dtypes("number")
    levels = frame.drop(columns=numbers.columns).astype("category")
    return ((numbers - numbers.mean()) / numbers.std()).fillna(0).join(levels), target


def against_single_fits(name, X, y):
    """Every fifth row is the test set. Reading X is left out of both times."""
    design = training_design(X)[0]
    if len(np.unique(y)) > 200:
        loss, targets = Loss.named("squared"), np.asarray(y, float)[:, None]
    else:
        _, loss, targets, _ = class_targets(y, len(y))
    is_test, block = np.arange(len(y)) % 5 == 0, Block(design, targets)
    train, test = block.take(~is_test), block.take(is_test)

    def objective(alpha=0.0):
        return Objective(MemorySource(train), loss, alpha)

    def test_loss(solution):
        return row_losses(loss, test.scores(*solution[:2]), test.targets).mean()

    tuned = tune(objective())
    grid = tuned.alpha * 10 ** np.arange(-3, 3.1, 0.25)
    excess = test_loss(tuned.solution) / min(test_loss(solve(objective(a))) for a in grid) - 1
    single, ours = (
        best_time(lambda: solve(objective(tuned.alpha)), 0.3),
        best_time(lambda: tune(objective()), 0.3),
    )
    note = f"{ours / single:.1f} fits; test loss {excess:.2%} over the best on a grid"
    return Result(f'alpha="auto", {name}', 1, ours, {"five ogive fits": 5 * single}, note=note)


@row("tuned-tables")
def tables():
    for name in TABLES:
        yield against_single_fits(name.split(".")[0], *real_table(name))
    yield against_single_fits("flights", *data.flights())
    yield against_single_fits("1M x 50", *data.classification(1_000_000, 50))


def against_scikit(work, ours, make_peer, scores_of, X, y, within=1e-4):
    """The peer gets the loosest tolerance at which its mean scores are ours to `within`."""
    means = ours.fit(X, y).scores_.mean(axis=0).ravel()
    seconds = best_time(lambda: ours.fit(X, y))

    def excess(peer):
        return GAP / within * np.abs(scores_of(peer).ravel() / means - 1).max()

    fits = {
        f"scikit-learn {name}": lambda tol, make=make: make(tol / 100).fit(X, y)
        for name, make in make_peer.items()
    }
    return Result(work, 10, seconds, race(fits, excess))


def logistic_cv(work, X, y, solvers, within=1e-4, **options):
    options = {"Cs": 10, "cv": 5, "scoring": "neg_log_loss", "l1_ratios": [0]} | options
    peers = {
        solver: lambda tol, solver=solver: linear_model.LogisticRegressionCV(
            solver=solver, tol=tol, max_iter=3000, **options
        )
        for solver in solvers
    }
    ours = ogive.LogisticRegressionCV(**options)
    return against_scikit(work, ours, peers, lambda peer: peer.scores_.mean(axis=0), X, y, within)


@row("cv-logistic")
def logistic():
    both, medium = ("newton-cholesky", "lbfgs"), data.classification(5000, 20)
    yield logistic_cv("LogisticRegressionCV, 1,000 x 10", *data.classification(1000, 10), both)
    yield logistic_cv("LogisticRegressionCV, 50k x 50", *data.classification(50_000, 50), both)
    yield logistic_cv("the same, 5k x 30, 5 classes", *data.classification(5000, 30, 5), both)
    yield logistic_cv("the same, iris", *datasets.load_iris(return_X_y=True), both)
    yield logistic_cv("the same, 5k x 20, by AUC", *medium, both, scoring="roc_auc")
    # One row's prediction moves F1 by more than 1e-4, and saga stops before a lone intercept does.
    yield logistic_cv("the same, 5k x 20, by F1", *medium, both, 1e-3, scoring="f1")
    yield logistic_cv("the same, 5k x 20, elastic net", *medium, ["saga"], 1e-3, l1_ratios=[0.5])
    yield logistic_cv("the same, SST-2 bigrams", *data.tfidf("sst2.train.tsv"), ["newton-cg"])


@row("cv-linear")
def linear():
    X, y = data.regression(50_000, 100)
    alphas, cv = np.logspace(0, -4, 30), KFold(5)
    ours = ogive.LinearRegressionCV(alphas, cv=cv)
    peer = linear_model.RidgeCV(alphas * 0.8 * len(y), cv=cv, scoring="neg_mean_squared_error")
    peers = {"scikit-learn RidgeCV": timed(lambda: peer.fit(X, y))[0]}
    assert np.isclose(ours.fit(X, y).scores_.mean(axis=0).max(), peer.best_score_)
    yield Result(
        "LinearRegressionCV, ridge, 50k x 100", 10, best_time(lambda: ours.fit(X, y)), peers
    )
    ours, peer = (
        ogive.LinearRegressionCV(alphas, cv=LeaveOneOut()),
        linear_model.RidgeCV(alphas * (len(y) - 1)),
    )
    peers = {"scikit-learn RidgeCV": timed(lambda: peer.fit(X, y))[0]}
    assert np.isclose(ours.fit(X, y).best_score_, peer.best_score_)
    yield Result("the same, leave-one-out", 10, best_time(lambda: ours.fit(X, y)), peers)
    for shape, rows in {"50k x 100": (X, y), "1,000 x 10": data.regression(1000, 10)}.items():
        yield against_scikit(
            f"the same, lasso, {shape}",
            ogive.LinearRegressionCV(alphas, l1_ratio=1, cv=cv),
            {"LassoCV": lambda tol: linear_model.LassoCV(alphas=alphas, cv=cv, tol=tol)},
            lambda peer: -peer.mse_path_.mean(axis=1), *rows,
        )  # fmt: skip
