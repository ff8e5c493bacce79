"""Single fits with an L2 penalty or none, and prediction."""

import tracemalloc

import numpy as np
from scipy.special import logsumexp
from sklearn import linear_model

import ogive
from benchmarks import data
from benchmarks.harness import GAP, Result, best_time, passes_floor, race, row


def log_objective(model, X, y, C):
    """Computed from the coefficients alone, in the same way for everyone."""
    coef = np.atleast_2d(model.coef_).astype(float)
    scores = X @ coef.T + model.intercept_
    if len(coef) == 1:
        scores = np.c_[np.zeros(len(scores)), scores]
    own = scores[np.arange(len(scores)), np.unique(y, return_inverse=True)[1]]
    return (logsumexp(scores, axis=1) - own).mean() + (coef**2).sum() / (2 * C * len(scores))


def scikit(X, y, solver, **options):
    return lambda tol: linear_model.LogisticRegression(
        solver=solver, tol=tol, max_iter=3000, **options
    ).fit(X, y)


def glum(X, y, C=1.0):
    from glum import GeneralizedLinearRegressor

    return lambda tol: GeneralizedLinearRegressor(
        family="binomial", alpha=1 / (C * len(y)), l1_ratio=0, gradient_tol=tol
    ).fit(X, y)


def logistic(work, target, X, y, peers, *, matrix=None, C=1.0, **options):
    """`peers` maps names to fits; a None stands for scikit-learn's solver of that name."""
    matrix = X if matrix is None else matrix
    ours = ogive.LogisticRegression(C=C, **options)
    tight = ogive.LogisticRegression(C=C, tol=1e-7, **options).fit(X, y)
    optimum = log_objective(tight, matrix, y, C)

    def excess(model):
        gap = log_objective(model, matrix, y, C) / optimum - 1
        assert gap > -0.01 * GAP, "a peer found a better optimum"
        return gap

    assert excess(ours.fit(X, y)) <= GAP
    seconds = best_time(lambda: ours.fit(X, y))
    fits = {
        name if fit else f"scikit-learn {name}": fit or scikit(matrix, y, name, C=C, **options)
        for name, fit in peers.items()
    }
    passes = ours.report_.passes
    note = f"{ours.report_.solver}, {passes:.0f} passes"
    if isinstance(X, np.ndarray) and X.size > 1e6:
        tracemalloc.start()
        ours.fit(X, y)
        note += f", extra memory {tracemalloc.get_traced_memory()[1] / X.nbytes:.0%} of X"
        tracemalloc.stop()
    return Result(work, target, seconds, race(fits, excess), passes_floor(matrix, passes), note)


@row("tall")
def tall():
    X, y = data.classification(1_000_000, 50, raw_units=True)
    peers = {"glum": glum(X, y), "newton-cholesky": None, "lbfgs": None}
    return logistic("logistic, 1M x 50, raw units", 8, X, y, peers)


@row("broad")
def broad():
    X, y = data.classification(100_000, 500)
    peers = dict.fromkeys(["lbfgs", "newton-cg", "newton-cholesky"])
    return logistic("logistic, 100k x 500", 3, X, y, peers)


@row("small")
def small():
    X, y = data.classification(1000, 10)
    peers = {"glum": glum(X, y)} | dict.fromkeys(["lbfgs", "newton-cholesky", "liblinear"])
    return logistic("logistic, 1,000 x 10", 2, X, y, peers)


@row("sparse")
def sparse():
    X, y = data.tfidf("imdb.train.tsv.gz")
    peers = dict.fromkeys(["newton-cg", "lbfgs", "sag"])
    yield logistic("logistic, IMDB bigrams, C=10", 8, X, y, peers, C=10)
    dual = {"LIBLINEAR dual": scikit(X, y, "liblinear", dual=True, C=10, fit_intercept=False)}
    yield logistic("logistic, IMDB bigrams, no intercept", 2, X, y, dual, C=10, fit_intercept=False)


@row("softmax-sparse")
def softmax_sparse():
    X, y = data.tfidf("banking77.train.tsv")
    peers = dict.fromkeys(["newton-cg", "lbfgs"])
    return logistic("softmax, Banking77 bigrams, 77 classes, C=10", 8, X, y, peers, C=10)


@row("softmax-dense")
def softmax_dense():
    X, y = data.classification(60_000, 200, 12)
    return logistic(
        "softmax, 60k x 200, 12 classes", 3, X, y, dict.fromkeys(["newton-cg", "lbfgs"])
    )


@row("least-squares")
def least_squares():
    X, y = data.regression(1_300_000, 37, raw_units=True)
    ours, peer = ogive.LinearRegression().fit(X, y), linear_model.Ridge(0, solver="cholesky")
    times = {"scikit-learn Ridge(0)": best_time(lambda: peer.fit(X, y), 2)}
    assert ours.score(X, y) >= peer.score(X, y) - 1e-12
    seconds = best_time(lambda: ours.fit(X, y))
    return Result("least squares, 1.3M x 37", 3, seconds, times, passes_floor(X, 2))


@row("categories")
def categories():
    from sklearn.preprocessing import OneHotEncoder

    X, y = data.flights()
    matrix = OneHotEncoder().fit_transform(X)
    peers = {"glum": glum(X, y), "newton-cholesky": None, "newton-cg": None}
    return logistic("logistic, 327k flights, 6 factors", 5, X, y, peers, matrix=matrix)


@row("predict")
def predict():
    X, y = data.classification(1_000_000, 50)
    ours = ogive.LogisticRegression().fit(X, y)
    peer = linear_model.LogisticRegression().fit(X[:10_000], y[:10_000])
    for work, rows in (("1M x 50", X), ("one row", X[:1])):
        for method in ("predict", "predict_proba"):
            calls = [lambda m=m, a=method, r=rows: getattr(m, a)(r) for m in (ours, peer)]
            own, other = map(best_time, calls)
            yield Result(
                f"`{method}`, {work}", 2, own, {"scikit-learn": other}, passes_floor(rows, 1)
            )
