import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from ogive.core.block import Block
from ogive.core.loss import Loss
from ogive.core.validate import as_design
from ogive.objective.objective import Objective
from ogive.sources.memory import MemorySource
from ogive.tuning.measures import row_losses

LOSSES = ["squared", "logistic", "softmax"]


def draw(name, X, signal, seed=0):
    """Targets from a linear model whose scores have the standard deviation `signal`."""
    random = np.random.default_rng(seed)
    loss = Loss.named(name, 4 if name == "softmax" else 1)
    scores = X @ random.normal(size=(X.shape[1], loss.n_outputs))
    scores *= signal / scores.std()
    if name == "squared":
        return loss, scores + random.normal(size=scores.shape)
    chances = softmax(np.c_[0 * scores, scores] if name == "logistic" else scores, axis=1)
    labels = (chances.cumsum(axis=1) < random.random((len(scores), 1))).sum(axis=1)
    return loss, labels.astype(float)[:, None]


def problem(name, n_rows, n_columns, signal=2.0, seed=0):
    X = np.random.default_rng(seed + 1000).normal(size=(n_rows, n_columns))
    loss, y = draw(name, X, signal, seed)
    return loss, Block(as_design(X), y)


def text_rows(name, n_rows, signal=4.0):
    """Sparse rows of 20 of 4,000 words, some far commoner than others, with a loss and targets."""
    columns = (4000 * np.random.default_rng(5).random((n_rows, 20)) ** 3).astype(int)
    rows = np.repeat(np.arange(n_rows), 20)
    X = csr_array((np.full(rows.size, 0.2), (rows, columns.ravel())), (n_rows, 4000))
    return X, *draw(name, X, signal)


def objective_of(loss, block, alpha=0.0, **options):
    return Objective(MemorySource(block), loss, alpha, **options)


def mean_loss(loss, block, solution):
    return row_losses(loss, block.scores(*solution[:2]), block.targets).mean()


def held_loss(tuned):
    metrics = tuned.held_out.metrics
    return metrics["log_loss"] if "log_loss" in metrics else metrics["rmse"] ** 2 / 2
