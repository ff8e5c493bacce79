"""Products and losses against NumPy, at sizes on both sides of every tile's edge."""

import mpmath
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from ogive.core.block import Block
from ogive.core.design import Design
from ogive.core.loss import Loss, probabilities


@given(
    n=st.sampled_from([1, 3, 8, 65, 530, 1031]),
    widths=st.tuples(st.sampled_from([0, 1, 5, 33, 230]), st.sampled_from([0, 6])),
    levels=st.sampled_from([(), (4,), (2, 3)]),
    outputs=st.sampled_from([1, 3, 8, 11]),
    order=st.sampled_from("CF"),
    dtype=st.sampled_from([np.float64, np.float32]),
)
def test_products_on_mixed_columns(n, widths, levels, outputs, order, dtype):
    random = np.random.default_rng(n)
    dense = np.asarray(random.normal(size=(n, widths[0])), dtype, order)
    sparse = random.integers(-1, 2, (n, widths[1])) * 1.5
    codes = random.integers(-1, levels, (n, len(levels))).astype(np.int32)
    centre = random.normal(size=widths[0])
    matrix = scipy.sparse.csr_array(sparse) if widths[1] else None
    design = Design.of(dense, matrix, codes, levels).centred(centre)
    indicators = [codes[:, [k]] == np.arange(count) for k, count in enumerate(levels)]
    Z = np.hstack([dense - centre, sparse, *indicators, np.ones((n, 1))])
    theta, values = random.normal(size=(Z.shape[1], outputs)), random.random((n, outputs))

    def close(ours, expected):
        np.testing.assert_allclose(ours, expected, atol=1e-9)

    close(design.scores(theta[:-1], theta[-1]), Z @ theta)
    close(design.take(slice(0, None, 3)).scores(theta[:-1], theta[-1]), Z[::3] @ theta)
    close(design.transposed(values), Z.T @ values)
    close(design.moments(values), [Z.T @ values, Z.T**2 @ values])
    close(design.gram(values[:, 0], values), (np.c_[Z, values].T * values[:, 0]) @ np.c_[Z, values])
    close(np.vstack([tile for _, tile in design.tiles()]), Z)


@pytest.mark.parametrize("u", [0, 1e-20, 0.3, 0.88, 5, 36.7, 200, 700])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("y", [0, 1])
def test_losses_keep_their_relative_precision(u, sign, y):
    with mpmath.workdps(400):
        score = mpmath.mpf(sign * u)
        value = float(mpmath.log(1 + mpmath.exp(score)) - y * score)
        share = 1 / (1 + mpmath.exp(-score))
        residual, share = float(share - y), float(share)
    block = Block(Design.of(np.empty((1, 0))), np.array([[y]]))
    for loss, scores in ((Loss.named("logistic"), [u]), (Loss.named("softmax", 2), [0, u])):
        scores = sign * np.array(scores, float)
        ours, gradient = block.loss_and_gradient(loss, np.empty((0, len(scores))), scores)
        np.testing.assert_allclose([ours, gradient[0, -1]], [value, residual], rtol=2e-15)
        np.testing.assert_allclose(probabilities(scores[None])[0, 1], share, rtol=2e-15)
