"""The same rows give the same answer however they come, and bad input names its cause."""

import gc
import pickle
import weakref

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import ogive


def agree(one, other, rtol=1e-8):
    tables = [r.table() if hasattr(r, "table") else r for r in (one, other)]
    assert_allclose(*(table.select_dtypes("number") for table in tables), rtol=rtol, atol=1e-12)


def test_files_and_frames(gappy, sample, sample_path):
    options = {"weight": "w", "offset": "o", "cluster": "g"}
    expected = ogive.infer(sample, "y ~ x * a + C(k)", **options)
    arrow = pa.Table.from_pandas(gappy)
    for data in (sample_path, gappy, arrow, pl.from_arrow(arrow), gappy.convert_dtypes()):
        result = ogive.infer(data, "y ~ x * a + C(k)", **options)
        assert (result.n_obs, result.n_incomplete) == (87, 3)
        assert result.table().term.tolist() == expected.table().term.tolist()
        agree(result, expected)
        agree(result.predict(gappy).dropna(), expected.predict(sample_path).dropna())


def test_gaps_in_weights_offsets_and_clusters_keep_rows_in_line(gappy):
    frame = gappy.astype({"g": float})
    frame.loc[1, "w"] = frame.loc[7, "o"] = frame.loc[9, "g"] = frame.loc[11, "y"] = np.nan
    frame.loc[20, "w"] = 0
    clean = frame.dropna().query("w > 0")
    expected = ogive.infer(clean, "y ~ x + a", weight="w", offset="o", cluster="g")
    shuffled = frame.sample(frac=1, random_state=0)
    given = {"weight": shuffled.w, "offset": frame.o.to_numpy(), "cluster": frame.g.tolist()}
    result = ogive.infer(frame, "y ~ x + a", **given)
    agree(result, expected)
    assert (result.n_incomplete, result.n_weightless) == (7, 1)
    agree(result.diagnostics(frame, **given), expected.diagnostics(clean))
    assert result.diagnostics(frame, **given).index.equals(clean.index)
    with pytest.raises(ogive.InputError, match="offset was an array"):
        result.predict(frame)


def test_a_gap_stays_a_gap_inside_a_comparison(gappy, sample):
    formula = "y ~ I(x > 0) + I(a == 'q')"
    agree(ogive.infer(gappy, formula), ogive.infer(sample, formula))
    assert ogive.infer(gappy, "y ~ scale(x)").n_obs == 88


@pytest.mark.parametrize("formula", ["y ~ x + a", "t ~ x + a", "c ~ x + a"])
@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"cov": "HC3"}, {"cluster": "g"}])
def test_frequency_weights_are_repeated_rows(formula, options, sample):
    if formula[0] == "c" and options.get("cov") == "HC3":
        options = {"cov": "HC0"}
    frame = sample.assign(k=sample.k - 1)
    repeated = frame.loc[frame.index.repeat(frame.k)]
    one = ogive.infer(frame, formula, weight="k", weight_type="frequency", **options)
    other = ogive.infer(repeated, formula, **options)
    agree(one, other)
    agree(one.marginal_effects(frame), other.marginal_effects(repeated), 1e-6)
    agree(one.diagnostics(frame), other.diagnostics(repeated).groupby(level=0).first())
    assert_allclose([one.aic, one.bic, one.r_squared], [other.aic, other.bic, other.r_squared])
    assert "frequency" in one.summary()


@pytest.mark.parametrize("response", ["y", "t", "c"])
@pytest.mark.parametrize(
    "form", [np.asarray, np.asfortranarray, sparse.csr_array, sparse.coo_matrix]
)
def test_arrays(form, response, sample):
    X, y = form(sample[["x", "z", "k"]].to_numpy()), sample[response].to_numpy()
    for ours, theirs in [
        ({"cluster": sample.g.to_numpy()}, {"cluster": "g"}),
        ({"cov": "HC1" if response == "c" else "HC2"},) * 2,
    ]:
        result = ogive.infer(X, y, **ours)
        expected = ogive.infer(sample, f"{response} ~ x + z + k", **theirs)
        agree(result, expected)
    agree(result.predict(X), expected.predict(sample))
    agree(result.marginal_effects(X, y), expected.marginal_effects(sample), 1e-6)
    agree(ogive.infer(X, y, intercept=False), ogive.infer(sample, f"{response} ~ x + z + k - 1"))


@pytest.mark.parametrize("options", [{"cov": "HC3"}, {"cluster": "g"}])
def test_factors_stored_as_codes_or_as_columns(options, sample, monkeypatch):
    formula = "t ~ x * C(k) + a + b"
    dense = ogive.infer(sample, formula, **options)
    monkeypatch.setattr("ogive.inference.inputs.matrix._FEW_IN_ALL", 0)
    coded = ogive.infer(sample, formula, **options)
    agree(coded, dense)
    agree(coded.predict(sample), dense.predict(sample))
    agree(coded.marginal_effects(sample), dense.marginal_effects(sample), 1e-5)


def test_a_frame_as_x_names_its_terms(sample):
    result = ogive.infer(sample[["x", "z"]], sample.y)
    assert result.table().term.tolist() == ["Intercept", "x", "z"]
    agree(result.predict(sample), result.predict(sample[["x", "z"]].to_numpy()))
    with pytest.raises(ogive.InputError, match="categorical"):
        ogive.infer(sample[["k"]].astype("category"), sample.y)


def test_an_intercept_alone(sample):
    mean = ogive.infer(sample, "y ~ 1")
    assert_allclose(mean.table().iloc[0, 1:3].tolist(), [sample.y.mean(), sample.y.sem()])
    for options, extra in [({}, 0), ({"cov": "HC0"}, 0), ({"firth": True}, 0.5)]:
        result = ogive.infer(sample, "t ~ 1", **options)
        assert_allclose(
            result.predict(sample).estimate, (sample.t.sum() + extra) / (87 + 2 * extra)
        )
        assert result.vif().empty
        assert result.marginal_effects(sample).empty
    larger = ogive.infer(sample, "y ~ x")
    assert_allclose(larger.compare(mean), larger.model_test)


def test_tiny_noise_beside_a_large_signal_in_float32():
    random = np.random.default_rng(0)
    X, noise = random.normal(100, 1, (20_000, 5)).astype(np.float32), random.normal(size=20_000)
    result = ogive.infer(X, X.astype(float).sum(axis=1) + 1e-6 * noise)
    expected = ogive.infer(X.astype(float), noise)
    assert_allclose(result.table().std_error, 1e-6 * expected.table().std_error, rtol=1e-7)


@pytest.mark.parametrize("response", ["y", "t", "c"])
def test_the_later_of_two_identical_columns_is_aliased(response, sample):
    frame = sample.assign(twin=sample.x, one=5.0, nothing=0.0, kind=sample.a)
    result = ogive.infer(frame, f"{response} ~ x + a + twin + one + nothing + kind + z", cov="HC1")
    expected = ogive.infer(frame, f"{response} ~ x + a + z", cov="HC1")
    names = ["twin", "one", "nothing", "kind[T.q]", "kind[T.r]"]
    assert [name.rpartition(":")[2] for name in result.aliased[:5]] == names
    agree(result.table().dropna(subset="estimate"), expected)
    assert (result.df_residual, result.aic) == (expected.df_residual, pytest.approx(expected.aic))
    agree(result.predict(frame), expected.predict(frame))
    with pytest.warns(ogive.DataWarning, match="does not determine"):
        assert result.predict(frame.assign(twin=9.0))["std_error"].isna().all(axis=None)


def test_aliasing_allows_for_rounding_at_a_columns_own_size(sample):
    frame = sample.assign(start=1.7e9 + 1e3 * sample.x, flat=(0.1 + sample.z) - sample.z + 1e3)
    frame["end"] = frame.start + sample.z * 100 / 3
    assert ogive.infer(frame, "y ~ start + end + z + flat").aliased == ["z", "flat"]
    near = sample.assign(near=sample.x + 1e-10 * sample.z)
    result = ogive.infer(near, "y ~ x + near")
    assert_allclose(result.sigma, ogive.infer(sample, "y ~ x + z").sigma, rtol=1e-5)


@pytest.mark.parametrize("response", ["y", "t", "c"])
def test_units_change_no_test(response, sample):
    moved = sample.assign(x=1.7e9 + 1e6 * sample.x, z=1e-9 * sample.z)
    one, other = (ogive.infer(d, f"{response} ~ x * a + z", cov="HC0") for d in (sample, moved))
    agree(one.wald_tests(), other.wald_tests(), 1e-6)
    agree(one.predict(sample), other.predict(moved), 1e-6)


def test_a_row_of_leverage_one_spoils_only_its_own_coefficient(sample):
    frame = sample.assign(a=["alone", *sample.a[1:]])
    result = ogive.infer(frame, "y ~ x + C(a, ref='p')", cov="HC3")
    assert result.table().std_error.isna().tolist() == [False, False, True, False, False]
    agree(
        result.table().drop(index=2)[["std_error"]],
        ogive.infer(frame[1:], "y ~ x + a", cov="HC3").table()[["std_error"]],
    )
    assert "leverage 1" in result.summary()


def test_no_residual_degrees_of_freedom():
    result = ogive.infer({"x": [1, 2, 4], "y": [1.0, 5, 2]}, "y ~ x + I(x^2) + I(x^3)")
    assert (result.aliased, result.df_residual) == (["I(x ** 3)"], 0)
    assert result.table().std_error.isna().all()
    assert "nothing measures the noise" in result.summary()


def test_weights_are_trials_only_where_they_give_whole_successes(sample):
    frame = sample.assign(p=(sample.s / sample.m).round(2))
    kinds = [ogive.infer(frame, "p ~ x", loss="logistic", weight=w).cov for w in "mkw"]
    assert kinds == ["classical", "HC0", "HC0"]


def test_levels(sample):
    def terms(data, formula):
        return ogive.infer(data, formula).table().term.tolist()[1:]

    ordered = sample.assign(a=pd.Categorical(sample.a, ["r", "unused", "q", "p"]))
    assert terms(ordered, "y ~ a") == ["a[T.q]", "a[T.p]"]
    enum = pl.from_pandas(sample).cast({"a": pl.Enum(["r", "q", "p"])})
    assert terms(enum, "y ~ a") == ["a[T.q]", "a[T.p]"]
    assert terms(sample.assign(k=sample.k * 4).astype({"k": str}), "y ~ k")[-1] == "k[T.16]"
    assert terms(sample, "y ~ C(k, Treatment(2))")[0] == "C(k, Treatment(2))[T.1]"
    assert terms(sample, "y ~ C(a, levels=['q', 'r', 'p'])")[0].endswith("[T.r]")
    assert ogive.infer(sample, "C(c, ref='top') ~ x").classes == ["top", "lo", "mid"]


def test_names_and_functions(sample):
    frame = sample.rename(columns={"x": "Sepal.Length", "z": "net worth", "k": "C"})
    expected = ogive.infer(sample, "y ~ I(x * 2) + log(z) + C(k)")
    formula = "Y ~ twice(Sepal.Length) + log(`net worth`) + C(C)"
    agree(ogive.infer(frame, formula, context={"twice": lambda x: 2 * x}), expected)
    result = ogive.infer(
        sample[["y", "x", "z", "w", "g", "o"]], "y ~ . - Z + offset(o)", weight="w"
    )
    assert result.table().term.tolist() == ["Intercept", "x", "g"]


def test_a_dot_never_evaluates_a_columns_name(sample):
    frame = sample[["y", "x"]].rename(columns={"x": "{1 / 0}"})
    assert ogive.infer(frame, "y ~ .").table().term[1] == "{1 / 0}"


def test_prediction_reads_new_rows_as_the_fit_did(sample):
    result = ogive.infer(sample, "y ~ bs(z, df=4) + scale(x) + a")
    new = sample[["a", "x", "z"]][:4].assign(a=["p", "new", None, "q"], z=[1e2, 1, 1, 5])
    with pytest.warns(ogive.DataWarning, match="level of 'a'.*: 1 .*row 2"):
        assert result.predict(new).estimate.isna().tolist() == [False, True, True, False]
    agree(result.predict(sample[5:6]), result.predict(sample)[5:6])
    assert result.predict(sample[:0]).empty


def test_marginal_effects_follow_transforms_and_interactions(sample):
    result = ogive.infer(sample, "t ~ x * a + I(x^2) + log(z) + I(k > 2)")
    effects = result.marginal_effects(sample).set_index(["term", "contrast"]).estimate

    def mean(**columns):
        return result.predict(sample.assign(**columns)).estimate.mean()

    for name in "xz":
        slope = (mean(**{name: sample[name] + 1e-5}) - mean(**{name: sample[name] - 1e-5})) / 2e-5
        assert_allclose(effects[name, "slope"], slope, rtol=1e-6)
    assert_allclose(effects["a", "r - p"], mean(a="r") - mean(a="p"))
    assert_allclose(effects["k", "3 - 1"], mean(k=3) - mean(k=1))


def test_a_result_keeps_no_rows(sample):
    X = sample[["x", "z"]].to_numpy().copy()
    alive, result = weakref.ref(X), ogive.infer(X, sample.y)
    del X
    gc.collect()
    assert alive() is None
    many = pd.concat([sample] * 100)
    result = ogive.infer(many, "t ~ bs(z, df=4) + a", cluster="g", weight=many.w.to_numpy())
    stored = pickle.dumps(result)
    assert len(stored) < 10_000
    agree(pickle.loads(stored).predict(sample), result.predict(sample))


def test_many_blocks_and_threads():
    random = np.random.default_rng(1)
    frame = pd.DataFrame(random.normal(size=(60_000, 12))).add_prefix("x")
    frame["g"] = pd.Categorical(random.integers(0, 6, len(frame)))
    frame["y"] = random.random(len(frame)) < expit(frame.x0 - frame.x1)
    ids = random.integers(0, 5000, len(frame))
    one, two = (ogive.infer(frame, "y ~ .", cluster=ids, threads=k) for k in (1, 2))
    assert one.table().equals(two.table())
    X = np.c_[np.ones(len(frame)), pd.get_dummies(frame.drop(columns="y"), drop_first=True)]
    X, p = X.astype(float), expit(X.astype(float) @ one.table().estimate)
    bread = np.linalg.inv(X.T @ (X * (p * (1 - p))[:, None]))
    scores = pd.DataFrame(X * (frame.y - p).to_numpy()[:, None]).groupby(ids).sum().to_numpy()
    assert np.abs(bread @ scores.sum(axis=0)).max() < 1e-11
    expected = bread @ scores.T @ scores @ bread * len(scores) / (len(scores) - 1)
    assert_allclose(one.covariance(), expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ xx", {}, "no column 'xx'.*did you mean 'x'"),
        ("y ~ log(zz)", {}, "no column 'zz'"),
        ("y ~ . - zz", {}, "no column 'zz'"),
        ("y ~ x +* (", {}, "cannot read the formula"),
        ("x + z", {}, "must look like"),
        ("y ~ x | g", {}, "must look like"),
        ("y + z ~ x", {}, "one response"),
        ("y ~ y + x", {}, "also one of the terms"),
        ("y ~ Y + x", {}, "also one of the terms"),
        ("y ~ spline(x)", {}, "calls spline"),
        ("y ~ log(a)", {}, "cannot evaluate 'log.a.'"),
        ("y ~ log(k - 1)", {}, "infinite in data row"),
        ("y ~ I(x.mean())", {}, "one value for each row"),
        ("y ~ C(a, ref='s')", {}, "not among the levels"),
        ("y ~ C(z * 0)", {}, "only one level"),
        ("y ~ C(z):C(x):C(o)", {}, "limit for inference"),
        ("y ~ x %in% a", {}, "write a:b"),
        ("y ~ I(x > 0 & z > 1)", {}, "each comparison in brackets"),
        ("y ~ .^9", {}, "products of terms"),
        ("y ~ " + "*".join(f"I(x + {k})" for k in range(20)), {}, "products of terms"),
        ("y ~ poly(x, 20000)", {}, "limit is 1,000"),
        ("y ~ 0", {}, "no terms"),
        ("c ~ x", {"loss": "squared"}, "holds labels"),
        ("k ~ x", {"loss": "logistic"}, "more than two values"),
        ("I(z > 0) ~ x", {}, "only one value"),
        ("cbind(s, s - m) ~ x", {}, "must count successes"),
        ("y ~ x", {"loss": "poisson"}, "loss must be"),
        ("y ~ x", {"cov": "HC9"}, "cov must be"),
        ("y ~ x", {"cov": "HC3", "cluster": "g"}, "HC0 or HC1"),
        ("y ~ x", {"cluster": [1] * 87}, "one cluster"),
        ("y ~ x", {"weight": "x"}, "negative in data row"),
        ("y ~ x", {"weight": [1, 2]}, "one value for each of 87"),
        ("y ~ x", {"weight": np.zeros(87)}, "weight of 0"),
        ("y ~ x", {"weight": np.full(87, np.nan)}, "no row is complete"),
        ("y ~ x", {"weight": "w", "weight_type": "frequency"}, "has a fraction"),
        ("y ~ x", {"firth": True}, "two classes"),
        ("t ~ x", {"firth": True, "cov": "HC1"}, "no cov"),
        ("c ~ x", {"offset": "o"}, "no offset"),
        ("y ~ x", {"level": 95}, "between 0 and 1"),
    ],
)
def test_mistakes(formula, options, message, sample):
    with pytest.raises(ogive.InputError, match=message):
        ogive.infer(sample, formula, **options)


def test_a_file_with_only_a_header(tmp_path):
    (path := tmp_path / "empty.csv").write_text("y,x\n")
    with pytest.raises(ogive.InputError, match="has no rows"):
        ogive.infer(path, "y ~ log(x)")


def test_arrays_with_gaps_are_errors_that_name_the_row(gappy):
    with pytest.raises(ogive.InputError, match=r"X contains NaN at row 4"):
        ogive.infer(gappy[["z", "x"]].to_numpy(), gappy.t)
    with pytest.raises(ogive.InputError, match=r"y contains a missing value at row 4"):
        ogive.infer(gappy[["z"]].to_numpy(), gappy.x)


def test_undefined_transforms_are_counted(sample):
    with pytest.warns(ogive.DataWarning, match=r"sqrt\(x\) is undefined"):
        assert ogive.infer(sample, "y ~ sqrt(x)").n_incomplete == (sample.x < 0).sum()


def test_other_rows_and_other_models_are_refused(gappy, sample):
    result = ogive.infer(gappy, "y ~ x + z")
    with pytest.raises(ogive.InputError, match="not the rows"):
        result.diagnostics(gappy.assign(z=gappy.z + 1))
    with pytest.raises(ogive.InputError, match="drop incomplete rows"):
        result.compare(ogive.infer(gappy, "y ~ z"))
    with pytest.raises(ogive.InputError, match="special case"):
        result.compare(ogive.infer(gappy, "y ~ x + w + k"))
    robust = ogive.infer(sample, "y ~ x + a", cov="HC3")
    assert robust.compare(ogive.infer(sample, "y ~ x")) == robust.wald("a")
    with pytest.raises(ogive.InputError, match="Wald"):
        robust.lr_tests(sample)


def test_postcodes_are_levels_and_a_rule_is_no_row(tmp_path):
    rows = "".join(f"{i * i % 7},{('02134', '10001', '94105')[i % 3]}\n" for i in range(30))
    (tmp_path / "rows.csv").write_text("y,area\n-,-\n" + rows)
    result = ogive.infer(tmp_path / "rows.csv", "y ~ area")
    assert result.table().term.tolist() == ["Intercept", "area[T.10001]", "area[T.94105]"]
    assert (result.n_obs, result.n_incomplete) == (30, 0)


@pytest.mark.parametrize("term", ["I(x - mean(x))", "I(x / x.max())", "scale(x - np.median(x))"])
def test_a_summary_in_a_formula_stays_that_of_the_fit(term):
    rows = pd.DataFrame({"x": [1.0, 2, 4, 7, 9, 15], "y": [2.0, 1, 5, 6, 11, 13]})
    result, plain = ogive.infer(rows, f"y ~ {term}"), ogive.infer(rows, "y ~ x")
    pd.testing.assert_frame_equal(result.predict(rows[:2]), plain.predict(rows[:2]))
    assert result.marginal_effects(rows).estimate[0] == pytest.approx(plain.table().estimate[1])


def test_predictions_keep_to_the_unit_of_the_fit():
    result = ogive.infer({"x": [f"{x} lb" for x in range(1, 7)], "y": [2, 1, 5, 6, 9, 13]}, "y ~ x")
    assert result.predict({"x": ["3 lb"]}).estimate[0] == result.predict({"x": [3]}).estimate[0]
    with pytest.warns(ogive.DataWarning, match="'3 kg' in data row 1"):
        assert np.isnan(result.predict({"x": ["3 kg"]}).estimate[0])


def test_too_many_classes_or_profiles_are_refused():
    rows = {"k": np.arange(1200) % 600, "t": np.arange(1200) // 600}
    with pytest.raises(ogive.InputError, match="600 classes of k"):
        ogive.infer(rows, "k ~ 1", loss="softmax")
    with pytest.raises(ogive.InputError, match="500 coefficients, not 600"):
        ogive.infer(rows, "t ~ C(k)", firth=True)
