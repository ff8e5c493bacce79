"""Lasso paths and single L1 fits.

Peers are handed X in the layout that they like (by columns), outside the clock. ogive gets it by
rows. A fit returns (m, p) coefficients and (m,) intercepts, and its worst step is what counts.
"""

import functools
import os
from unittest import mock

import numpy as np
import scipy.sparse as sp
from sklearn import linear_model

import ogive
from benchmarks import data
from benchmarks.harness import (
    GAP,
    TOLERANCES,
    Result,
    best_time,
    passes_floor,
    row,
    time_to_answer,
    timed,
)
from ogive.core.parallel import thread_count

STEPS, MIN_RATIO = 50, 0.01


def objectives(X, y, loss, alphas, coefs, intercepts):
    scores = X @ coefs.T + intercepts
    if loss == "squared":
        losses = 0.5 * (scores - y[:, None]) ** 2
    else:
        losses = np.logaddexp(0, scores) - y[:, None] * scores
    return losses.mean(axis=0) + alphas * np.abs(coefs).sum(axis=1)


def by_columns(X):
    return sp.csc_matrix(X) if sp.issparse(X) else np.asfortranarray(X)


def import_adelie():
    """Loading it pins this thread to one core, and tells later OpenMP libraries to do the same."""
    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    with mock.patch.dict(os.environ):
        import adelie

    if cores:
        os.sched_setaffinity(0, cores)
    return adelie


def adelie(X, y, loss, alphas):
    """On one thread or on all cores, whichever is faster here."""
    ad = import_adelie()
    family = ad.glm.gaussian if loss == "squared" else ad.glm.binomial
    wrap = ad.matrix.sparse if sp.issparse(X) else ad.matrix.dense

    def fit(threads, tol):
        state = ad.grpnet(
            wrap(X, n_threads=threads), family(y), lmda_path=alphas, tol=tol**2, irls_tol=tol**2,
            early_exit=False, n_threads=threads, progress_bar=False,
        )  # fmt: skip
        return state.betas[-len(alphas) :].toarray(), state.intercepts[-len(alphas) :]

    fit(1, TOLERANCES[0])
    fits = [functools.partial(fit, threads) for threads in (1, thread_count())]
    return min(fits, key=lambda own: best_time(functools.partial(own, 1e-3), 0.2))


def refitted(make, X, y, alphas, name="alpha"):
    """One estimator, started at each alpha from its last answer."""

    def fit(tol):
        model, coefs, intercepts = make(tol), [], []
        for alpha in alphas:
            setattr(model, name, alpha if name == "alpha" else 1 / (alpha * len(y)))
            coefs.append(model.fit(X, y).coef_.ravel().copy())
            intercepts.append(np.ravel(model.intercept_)[0])
        return np.array(coefs), np.array(intercepts)

    return fit


def skglm(X, y, loss, alphas):
    import skglm

    kind = skglm.Lasso if loss == "squared" else skglm.SparseLogisticRegression
    kind(alpha=alphas[0] / 2).fit(by_columns(X[:200]), y[:200])  # it compiles on its first call
    return refitted(lambda tol: kind(tol=tol * alphas[-1], warm_start=True), X, y, alphas)


def glum(X, y, loss, alphas):
    from glum import GeneralizedLinearRegressor

    def fit(tol):
        model = GeneralizedLinearRegressor(
            family="normal" if loss == "squared" else "binomial", l1_ratio=1, gradient_tol=tol,
            alpha=list(alphas), alpha_search=True,
        ).fit(X, y)  # fmt: skip
        return model.coef_path_, model.intercept_path_

    return fit


def liblinear(X, y, alphas):
    """It penalises the intercept, so that column is scaled up until the penalty is nothing."""

    def make(tol):
        return linear_model.LogisticRegression(
            l1_ratio=1, solver="liblinear", tol=tol, intercept_scaling=1e3, max_iter=1000
        )

    return refitted(make, X, y, alphas, "C")


def scikit(X, y, alphas):
    """Coordinate descent, on the Gram matrix where X is tall."""
    tall = not sp.issparse(X) and X.shape[0] > X.shape[1]

    def fit(tol):
        means = np.asarray(X.mean(axis=0)).ravel()
        options = {"X_offset": means, "X_scale": np.ones(len(means))} if sp.issparse(X) else {}
        coefs = linear_model.lasso_path(
            X if options else X - means, y - y.mean(), alphas=alphas, tol=tol, max_iter=10**5,
            precompute=tall, copy_X=False, **options,
        )[1].T  # fmt: skip
        return coefs, y.mean() - coefs @ means

    return fit


def peers(X, y, loss):
    """For each peer, the likely fastest first, a function from alphas to its fit."""
    bind, columns = functools.partial, by_columns(X)
    makers = {"adelie": bind(adelie, columns, y, loss)}
    if loss == "squared":
        makers["scikit-learn"] = bind(scikit, columns, y)
    else:
        makers["LIBLINEAR"] = bind(liblinear, X, y)
    makers["skglm"] = bind(skglm, columns, y, loss)
    if X.shape[1] <= 2000:  # it forms the Hessian of all columns
        makers["glum"] = bind(glum, columns, y, loss)
    return makers


def race(makers, alphas, excess):
    """A peer drops out once the path's start, at its loosest, is clearly slower than the best."""
    times = {}
    for name, make in makers.items():
        best = min(times.values(), default=60)
        counts = () if name.startswith("adelie") else (2, 6, 12, 22, 34)
        starts = (make(alphas[:count]) for count in counts if count < len(alphas))
        limit = max(2 * best, 0.5)  # a first call is slow
        if all(timed(functools.partial(fit, TOLERANCES[0]))[0] < limit for fit in starts):
            times[name] = time_to_answer(make(alphas), excess, limit)
    return times


def ours(X, y, loss, alphas, **options):
    if len(alphas) > 1:
        path = ogive.path(X, y, loss, alphas=alphas, **options)
        return path.coefs, path.intercepts, path.reports
    kind = ogive.LinearRegression if loss == "squared" else ogive.LogisticRegression
    model = kind(alpha=alphas[0], l1_ratio=1, **options).fit(X, y)
    return model.coef_.reshape(1, -1), np.ravel(model.intercept_), [model.report_]


def grid(X, y, single):
    """A path from the alpha at which the first column enters, or one alpha at a 30th of that."""
    top = np.abs(X.T @ (y - y.mean())).max() / len(y)
    return top * (np.array([1 / 30]) if single else np.geomspace(1, MIN_RATIO, STEPS))


def compare(shape, loss, single):
    X, y = PROBLEMS[shape](loss)
    alphas = grid(X, y, single)
    values = functools.partial(objectives, X, y, loss, alphas)
    optimum = values(*ours(X, y, loss, alphas, tol=1e-7)[:2])

    def excess(answer):
        if len(answer[0]) < len(alphas):
            return np.inf
        gaps = values(*answer[:2]) / optimum - 1
        assert gaps.min() > -0.01 * GAP, "a peer found a better optimum"
        return gaps.max()

    coefs, _, reports = answer = ours(X, y, loss, alphas)
    assert excess(answer) <= GAP
    seconds = best_time(lambda: ours(X, y, loss, alphas))
    times = race(peers(X, y, loss), alphas, excess)
    work = f"{loss} lasso, {'one fit' if single else f'{STEPS}-step path'}, {shape}"
    passes = sum(report.passes for report in reports)
    note = f"{passes:.0f} passes, {np.count_nonzero(coefs[-1]):,} columns kept"
    return Result(work, 2, seconds, times, passes_floor(X, passes), note)


def table(n_rows, n_columns, loss, useful):
    X, _, random = data.table(n_rows, n_columns)
    scores = X[:, : useful * 7 : 7] @ random.standard_normal(useful)
    scores *= 2 / scores.std()
    if loss == "squared":
        return X, scores + random.standard_normal(n_rows)
    return X, 1.0 * (scores + random.logistic(size=n_rows) > 0)


def words(_):
    X, labels = data.tfidf("imdb.train.tsv.gz", 1)
    return X, 1.0 * (labels == labels[0])


PROBLEMS = {
    "20k x 700": functools.partial(table, 20_000, 700, useful=70),
    "IMDB words": words,
    "500 x 20k": functools.partial(table, 500, 20_000, useful=20),
}

for name, shape in zip(("dense", "sparse", "wide"), PROBLEMS, strict=True):
    for loss in ("logistic", "squared"):
        row(f"path-{name}-{loss}")(functools.partial(compare, shape, loss, False))
        row(f"lasso-{name}-{loss}")(functools.partial(compare, shape, loss, True))

PROBLEMS["1,000 x 50"] = functools.partial(table, 1000, 50, useful=7)
for loss in ("logistic", "squared"):
    row(f"path-small-{loss}")(functools.partial(compare, "1,000 x 50", loss, False))
