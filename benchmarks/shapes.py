"""Shapes that the solvers' cost rules were not built around. The goal on each is 2x."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import random as sparse_random
from sklearn import datasets, linear_model
from sklearn.preprocessing import OneHotEncoder

import ogive
from benchmarks import data
from benchmarks.engine import logistic, scikit
from benchmarks.harness import Result, best_time, race, row

NEWTON = dict.fromkeys(["newton-cholesky", "lbfgs"])
ITERATIVE = dict.fromkeys(["lbfgs", "newton-cg"])
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


@row("shape-dense")
def dense():
    X, y = data.classification(400_000, 80, correlation=0.9)
    yield logistic("float32, 400k x 80", 2, X.astype(np.float32), y, NEWTON)
    yield logistic("Fortran order, 400k x 80", 2, np.asfortranarray(X), y, NEWTON)
    yield logistic("strong penalty, 400k x 80", 2, X, y, ITERATIVE, C=1e-5)
    X, scores, random = data.table(500_000, 30, raw_units=True)
    rare = scores[:, 0] + random.logistic(size=len(X)) > 6.4
    yield logistic("1% positives, 500k x 30", 2, X, rare, NEWTON)
    X, y = data.classification(20_000, 100, signal=15)
    yield logistic("nearly separable, C=1000, 20k x 100", 2, X, y, NEWTON, C=1000)
    X, y = data.classification(20_000, 1000, correlation=0)
    yield logistic("independent columns, 20k x 1,000", 2, X, y, ITERATIVE)
    X, y = data.classification(100_000, 20)
    frame = pd.DataFrame(X).astype({0: int, 1: "float32"}).assign(flag=X[:, 2] > 0)
    frame = frame.rename(columns=str)
    peers = {f"scikit-learn {name}": scikit(frame, y, name) for name in NEWTON}
    work = "a frame of mixed types, 100k x 21"
    yield logistic(work, 2, frame, y, peers, matrix=frame.to_numpy(float))


@row("shape-wide")
def wide():
    for shape in ((200, 20_000), (4000, 4000)):
        X, y = data.classification(*shape)
        yield logistic(f"{shape[0]:,} x {shape[1]:,}", 2, X, y, ITERATIVE)


@row("shape-classes")
def classes():
    for name in ("iris", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield logistic(name, 2, X, y, NEWTON | ITERATIVE)
    X, y = data.classification(500, 1000, 5)
    yield logistic("5 classes, 500 x 1,000", 2, X, y, ITERATIVE)
    X, y = data.classification(8000, 32, 1000)
    yield logistic("1,000 classes, 8k x 32", 2, X, y, ITERATIVE)


@row("shape-levels")
def levels():
    random = np.random.default_rng(data.SEED)
    counts = (100_000, 300, 12)
    codes = np.array([(random.random(500_000) ** 2 * count).astype(int) for count in counts])
    scores = sum(random.normal(size=count)[own] for count, own in zip(counts, codes, strict=True))
    X = pd.DataFrame({f"factor{k}": pd.Categorical(own) for k, own in enumerate(codes)})
    y = scores + random.logistic(size=len(X)) > 0
    matrix = OneHotEncoder().fit_transform(X)
    return logistic("100,000 levels, 500k rows", 2, X, y, ITERATIVE, matrix=matrix)


@row("shape-sparse")
def sparse():
    X, y = datasets.load_svmlight_file(data.path("libsvm/a9a.train.libsvm"))
    yield logistic("a9a", 2, X, y, NEWTON | ITERATIVE)
    random = np.random.default_rng(data.SEED)
    X = sparse_random(20_000, 2000, 0.01, "csr", random_state=random)
    y = (X @ random.normal(size=(2000, 5)) + random.gumbel(size=(20_000, 5))).argmax(axis=1)
    yield logistic("5 classes, 20k x 2,000, 1% full", 2, X, y, ITERATIVE)
    X, y = data.tfidf("sms.tsv", 1)
    yield logistic("SMS words, C=100", 2, X, y, ITERATIVE, C=100)
    dual = {"LIBLINEAR dual": scikit(X, y, "liblinear", dual=True, fit_intercept=False)}
    yield logistic("SMS words, no intercept", 2, X, y, dual, fit_intercept=False)


@row("shape-squares")
def squares():
    X, y = data.tfidf("mr.tsv")
    problems = {
        "ridge, 500 x 8": data.regression(500, 8),
        "ridge, 50k x 800": data.regression(50_000, 800),
        "ridge, 1,000 x 1,000": data.regression(1000, 1000),
        "ridge, 300 x 20k": data.regression(300, 20_000),
        "ridge, sentence bigrams": (X, 1.0 * (y == y[0])),
    }
    for work, (X, y) in problems.items():
        yield ridge(work, X, y)


def ridge(work, X, y):
    def objective(model):
        return np.sum((model.predict(X) - y) ** 2) + np.sum(model.coef_**2)

    ours = ogive.LinearRegression(alpha=1 / len(y)).fit(X, y)
    solvers = ["cholesky"] * isinstance(X, np.ndarray) + ["sparse_cg", "lsqr"]
    peers = {
        f"scikit-learn {name}": lambda tol, name=name: linear_model.Ridge(solver=name, tol=tol).fit(
            X, y
        )
        for name in solvers
    }
    times = race(peers, lambda model: objective(model) / objective(ours) - 1)
    return Result(work, 2, best_time(lambda: ours.fit(X, y)), times, note=ours.report_.solver)


@row("shape-fashion")
def fashion():
    if not FASHION.exists():
        raise data.Missing(f"{FASHION} does not exist")
    pixels, labels = (
        np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=skip)
        for name, skip in (("train-images-idx3-ubyte.gz", 16), ("train-labels-idx1-ubyte.gz", 8))
    )
    X = pixels.reshape(len(labels), -1) / 255
    return logistic("Fashion-MNIST, 60k x 784, 10 classes", 2, X, labels, {"newton-cg": None})
