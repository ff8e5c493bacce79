"""Stochastic gradient descent: to within 0.5% of the optimum, and for one pass."""

import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.linear_model import SGDClassifier
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import ogive
from benchmarks import data
from benchmarks.engine import log_objective
from benchmarks.harness import Result, best_time, passes_floor, row, timed

CLOSE = 0.005
EPOCHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)


def peer_settings(X):
    """Its own schedule, and constant steps around 1 / |row|^2, with and without averaging."""
    some = X[:: max(X.shape[0] // 1000, 1)]
    square = (some**2 if isinstance(X, np.ndarray) else some.power(2)).sum() / some.shape[0]
    yield {}
    for step in (0.03, 0.3, 3):
        yield {"learning_rate": "constant", "eta0": step / square, "average": X.shape[0] // 2}
    yield {"learning_rate": "constant", "eta0": 0.01 / square}


def fastest_peer(X, y, C, excess, give_up):
    """The least time over settings and epochs. If none gets close, the longest that one ran."""
    best, longest = np.inf, 0.0
    for settings in peer_settings(X):
        last_gap = np.inf
        for epochs in EPOCHS:
            peer = SGDClassifier(
                "log_loss", alpha=1 / (C * len(y)), max_iter=epochs, tol=None, random_state=0,
                **settings,
            )  # fmt: skip
            seconds = timed(lambda peer=peer: peer.fit(X, y))[0]
            gap, longest = excess(peer), max(longest, seconds)
            if gap <= CLOSE:
                best = min(best, seconds, timed(lambda peer=peer: peer.fit(X, y))[0])
            if gap <= CLOSE or seconds > min(best, give_up) or (epochs > 4 and gap > last_gap):
                break
            last_gap = gap
    return min(best, longest), best < np.inf


def to_half_a_percent(work, X, y, C, standardised=None):
    """The peer may be given standardised columns, free of charge, and their own optimum."""

    def excess_on(matrix):
        optimum = ogive.LogisticRegression(C=C).fit(matrix, y).report_.objective
        return lambda model: log_objective(model, matrix, y, C) / optimum - 1

    ours, excess = ogive.LogisticRegression(C=C, solver="sgd").fit(X, y), excess_on(X)
    assert excess(ours) <= CLOSE
    seconds, report = best_time(lambda: ours.fit(X, y)), ours.report_
    optimum = report.objective / (1 + excess(ours))
    there = next(step for step in report.history if step.objective <= (1 + CLOSE) * optimum)
    note = f"within 0.5% after epoch {there.iteration} of {report.iterations}, "
    note += f"at {there.seconds / report.seconds:.0%} of the time"
    if standardised is None:
        theirs, arrived = fastest_peer(X, y, C, excess, 3 * seconds)
    else:
        theirs, arrived = fastest_peer(standardised, y, C, excess_on(standardised), 1.0)
    name = "SGDClassifier, tuned" + ("" if arrived else ", given up short of 0.5%")
    return Result(work, 3, seconds, {name: theirs}, passes_floor(X, report.passes), note)


@row("sgd-dense")
def dense():
    X, y = data.classification(1_000_000, 50, raw_units=True)
    work = "SGD to 0.5%, 1M x 50, raw units (standardised for the peer)"
    return to_half_a_percent(work, X, y, 1.0, StandardScaler().fit_transform(X))


@row("sgd-sparse-categories")
def sparse_categories():
    factors, y = data.flights()
    X = OneHotEncoder().fit_transform(factors)
    return to_half_a_percent("SGD to 0.5%, 327k flights, 6 factors as CSR", X, y, 1.0)


@row("sgd-sparse-tfidf")
def sparse_tfidf():
    documents, y = data.texts("imdb.train.tsv.gz")
    X = ogive.BagOfWords(weighting="tfidf", sublinear_tf=True).fit_transform(documents)
    return to_half_a_percent("SGD to 0.5%, IMDB TF-IDF bigrams, C=10", X, y, 10.0)


@row("sgd-sparse-counts")
def sparse_counts():
    documents, y = data.texts("imdb.train.tsv.gz")
    X = ogive.BagOfWords(ngram_range=(1, 1)).fit_transform(documents)
    return to_half_a_percent("SGD to 0.5%, IMDB word counts, C=0.1", X, y, 0.1)


@row("sgd-chunks")
def chunks():
    """One pass of `partial_fit`, at defaults on both sides."""
    problems = {
        "100k x 20": (*data.classification(100_000, 20), 5000),
        "sentence bigrams": (*data.tfidf("mr.tsv"), 500),
    }
    for name, (X, y, size) in problems.items():
        order = np.random.default_rng(data.SEED).permutation(len(y))
        parts = [(X[rows], y[rows]) for rows in np.array_split(order, len(y) // size)]

        def stream(make, parts=parts, classes=np.unique(y)):  # noqa: B008
            model = make()
            for part in parts:
                model.partial_fit(*part, classes=classes)
            return model

        makers = ogive.LogisticRegression, partial(SGDClassifier, "log_loss", alpha=1 / len(y))
        gaps = [log_objective(stream(make), X, y, 1.0) for make in makers]
        gaps = np.array(gaps) / ogive.LogisticRegression().fit(X, y).report_.objective - 1
        ours, theirs = (best_time(partial(stream, make), 0.3) for make in makers)
        note = f"{gaps[0]:.2%} over the optimum, against {gaps[1]:.2%}"
        work = f"`partial_fit`, {name}, {size:,} rows a chunk"
        yield Result(work, 1, ours, {"SGDClassifier": theirs}, note=note)


def vowpal_wabbit(train, test):
    """Its time for one pass over shuffled, tokenised lines with their bigrams, and its accuracy."""
    from vowpalwabbit import Workspace

    with tempfile.TemporaryDirectory() as folder:
        for name, (documents, labels) in {"train": train, "test": test}.items():
            order = np.random.default_rng(data.SEED).permutation(len(labels))
            signs = np.where(labels == train[1][0], 1, -1)
            words = (" ".join(re.findall(r"\w+", documents[i].lower())) for i in order)
            lines = (f"{sign} | {line}\n" for sign, line in zip(signs[order], words, strict=True))
            Path(folder, name).write_text("".join(lines), "utf-8")

        def run(name, *options):
            Workspace(arg_list=["--quiet", "-d", f"{folder}/{name}", *options]).finish()

        learning = "train", "--loss_function", "logistic", "--ngram", "2", "-b", "22"
        seconds = best_time(lambda: run(*learning))
        run(*learning, "-f", f"{folder}/model")
        run("test", "-t", "-i", f"{folder}/model", "-p", f"{folder}/scores")
        return seconds, np.mean(np.sign(np.loadtxt(f"{folder}/scores")) == signs[order])


@row("sgd-one-pass")
def one_pass():
    train, test = data.texts("imdb.train.tsv.gz"), data.texts("imdb.test.tsv.gz")
    bag = ogive.BagOfWords(weighting="nb")
    X, y = bag.fit_transform(*train), train[1]
    ours = ogive.LogisticRegression(C=10, solver="sgd", max_iter=1)
    timed(lambda: ours.fit(X, y))
    seconds, accuracy = (
        best_time(lambda: ours.fit(X, y)),
        ours.score(bag.transform(test[0]), test[1]),
    )
    assert accuracy >= 0.905
    theirs, their_accuracy = vowpal_wabbit(train, test)
    note = (
        f"{accuracy:.1%} accurate, against {their_accuracy:.1%}; the peer's time includes parsing"
    )
    work = "one SGD pass over IMDB bigrams, naive Bayes weights"
    return Result(work, 2, seconds, {"Vowpal Wabbit": theirs}, passes_floor(X, 2), note)
