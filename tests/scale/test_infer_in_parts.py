"""`infer` gives the same table from memory, disk and a cluster."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import ogive

pytestmark = pytest.mark.filterwarnings("ignore::ogive.errors.ConvergenceWarning")

MODELS = {
    "amount ~ size * colour + gappy + day": {"weight": "w", "cov": "HC3"},
    "amount ~ scale(size) + poly(gappy, 2) + I(colour == 'mauve')": {"cluster": "user"},
    "yes ~ np.log(size) + colour + offset(base)": {},  # mauve separates
    "share ~ I((size - mean(size)) * (colour == 'red')) + C(w)": {"loss": "logistic"},
    "kind ~ size + gappy": {"weight": "w", "weight_type": "frequency"},
}


def assert_same(ours, theirs):
    pd.testing.assert_frame_equal(ours.table(), theirs.table(), rtol=1e-6, atol=1e-9)
    for name in ("n_obs", "n_incomplete", "n_weightless", "n_clusters", "separated", "classes"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert [ours.aic, ours.null_deviance] == pytest.approx(
        [theirs.aic, theirs.null_deviance], nan_ok=True
    )


@pytest.mark.parametrize(
    ("formula", "place"), [*product(MODELS, ["disk"]), *product(list(MODELS)[:2], ["cluster"])]
)
def test_formulas(formula, mixed, in_parts):
    with in_parts(mixed) as data:
        ours = ogive.infer(data, formula, **MODELS[formula])
    theirs = ogive.infer(mixed, formula, **MODELS[formula])
    assert_same(ours, theirs)
    if "cov" in MODELS[formula]:  # it knows the rows again
        pd.testing.assert_frame_equal(ours.diagnostics(mixed), theirs.diagnostics(mixed))


def test_terms_that_need_other_rows_are_refused(mixed, in_parts):
    with in_parts(mixed) as data, pytest.raises(ogive.InputError, match="depends on other rows"):
        ogive.infer(data, "amount ~ I(size.rank())")


def test_messages_give_the_row_of_the_whole_input(mixed, in_parts):
    frame = mixed.assign(w=np.where(mixed.index == 2500, -1, 1))
    with in_parts(frame) as data, pytest.raises(ogive.InputError, match="data row 2501"):
        ogive.infer(data, "amount ~ size", weight="w")


def test_a_frames_categories_keep_their_order(mixed, client):
    import dask.dataframe as dd

    frame = mixed.astype(
        {"colour": pd.CategoricalDtype(["red", "unused", "mauve", "green", "blue"])}
    )
    formula = "amount ~ colour"
    assert_same(ogive.infer(dd.from_pandas(frame, 3), formula), ogive.infer(frame, formula))


def test_a_reference_level_that_the_sample_misses(client):
    import dask.dataframe as dd

    kind = pd.Categorical(["b", "a"] * 50_000, ["rare", "b", "a"])
    kind[-2] = "rare"
    frame = pd.DataFrame({"kind": kind, "y": np.cos(np.arange(len(kind)))})
    assert_same(ogive.infer(dd.from_pandas(frame, 3), "y ~ kind"), ogive.infer(frame, "y ~ kind"))


def test_a_part_may_spell_a_level_its_own_way(mixed, in_parts):
    frame = mixed.assign(colour=mixed.colour.where(mixed.index < 2000, mixed.colour.str.upper()))
    formula = "amount ~ I(colour == 'red'):size + colour"
    with in_parts(frame) as data:
        assert_same(
            ogive.infer(data, formula, cluster="w"), ogive.infer(frame, formula, cluster="w")
        )


def test_arrays(mixed, client):
    import dask.array as da

    X, y, groups = mixed[["size", "base"]].to_numpy(), mixed.yes.to_numpy(), mixed.user.to_numpy()
    ours = ogive.infer(
        da.from_array(X, ((0, 900, 2100), 2)), da.from_array(y, 1000), cluster=groups
    )
    assert_same(ours, ogive.infer(X, y, cluster=groups))
