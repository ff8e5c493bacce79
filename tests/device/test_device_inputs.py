"""What goes in and comes out: kinds of array, bad input, absent devices, and saved models."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from device_cases import assert_same, pair, problem, torch, watched
from scipy import sparse

import ogive
from ogive.cli import main
from ogive.core.device.backends import TorchDevice

ABSENT = "cuda:99"


@pytest.mark.parametrize("layout", ["float32", "csr"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_predictions_are_of_the_kind_of_x(loss, layout):
    X, tensor, y = pair(loss, layout)
    linear, y = loss == "squared", 3 * y + 1
    model = (ogive.LinearRegression if linear else ogive.LogisticRegression)().fit(X, y)
    offset, labels = torch.ones(len(y), len(np.atleast_2d(model.coef_))), torch.tensor(y)
    others = ["decision_function", "predict_proba", "predict_log_proba"]
    for method in ["predict", *([] if linear else others)]:
        with watched() as traffic:
            found = getattr(model, method)(tensor, offset)
        expected = getattr(model, method)(X, offset.numpy())
        assert isinstance(found, torch.Tensor)
        assert found.numpy().dtype == expected.dtype
        np.testing.assert_allclose(found.numpy(), expected, rtol=1e-10, atol=1e-12)
        assert traffic.fetched.count(tuple(offset.shape)) == 1  # the offset, to be checked
    with watched():
        assert model.score(tensor, labels, labels**2) == pytest.approx(model.score(X, y, y**2))


@pytest.mark.parametrize("classes", [["no", "yes"], [False, True], np.array([3, 9], np.uint16)])
def test_labels_come_back_as_they_went_in(classes):
    X, tensor, y = pair("logistic", "float64")
    model = ogive.LogisticRegression().fit(tensor, np.array(classes)[y])
    assert model.predict(tensor).tolist() == model.predict(X).tolist()


def test_least_squares_answers_in_kind():
    X, tensor, y = pair("squared", "float64")
    found = ogive.least_squares(tensor, torch.tensor(y))
    np.testing.assert_allclose(found.numpy(), np.linalg.lstsq(X, y)[0], rtol=1e-8)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.half(),
        lambda t: t.bfloat16(),
        lambda t: t.to(torch.int8),
        lambda t: t > 0,
        lambda t: t.requires_grad_() * 1,
        lambda t: t.T.contiguous().T,
        lambda t: t.repeat(1, 2)[:, ::2],
        lambda t: t.to_sparse(),
        lambda t: t.float().to_sparse_csc(),
    ],
)
def test_other_types_and_layouts(change):
    X, y = problem("logistic", density=0.5)
    tensor = change(torch.tensor(3 * X))
    X = tensor.detach().to_dense().double().numpy().copy()
    with watched():
        ours = ogive.LogisticRegression(tol=1e-7).fit(tensor, y)
    assert_same(ours, ogive.LogisticRegression(tol=1e-7).fit(X, y))
    assert np.array_equal(tensor.detach().to_dense().double().numpy(), X)


def csr(pointers, columns, values, shape):
    parts = map(torch.tensor, (pointers, columns, values))
    return torch.sparse_csr_tensor(*parts, shape, check_invariants=False)


def test_unsorted_duplicate_and_absent_entries():
    parts = [0, 3, 3, 5, 6], [2, 0, 2, 1, 0, 1], [1.0, 2, 3, 4, 5, 6]
    X, y = sparse.csr_array(parts[::-1], (4, 4)).toarray(), [1.0, 0, 2, 5]
    host = ogive.LinearRegression(0.1).fit(X, y)
    assert_same(ogive.LinearRegression(0.1).fit(csr(*parts, (4, 4)), y), host)
    nothing = torch.zeros(4, 4).to_sparse_csr()
    assert ogive.LinearRegression(0.1).fit(nothing, y).predict(nothing).tolist() == [2.0] * 4


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: csr([0, 1, 2], [0, 7], [1.0, 1.0], (2, 3)), "row 1 has a column index outside"),
        (lambda: csr([0, 3, 2], [0, 1], [1.0, 1.0], (2, 3)), "indptr decreases at row 1"),
        (lambda: torch.tensor([[0, 1], [2, np.nan]]), "NaN at row 1, column 1"),
        (
            lambda: torch.tensor([[0, np.inf], [2, 1]]).to_sparse_csr(),
            "infinity at row 0, column 1",
        ),
        (lambda: torch.ones(2), r"2-dimensional, and has shape \(2,\)"),
        (lambda: torch.ones(0, 2), "no rows"),
        (lambda: torch.ones(3, 2), "y has 2 rows, but X has 3"),
        (lambda: torch.ones(2, 2, dtype=torch.complex64), "Complex"),
        (lambda: torch.ones(2, 2, device="meta"), "holds no values"),
    ],
)
@pytest.mark.parametrize("kind", [ogive.LinearRegression, ogive.LogisticRegression])
def test_bad_tensors_are_named(kind, make, message):
    with pytest.raises(ogive.InputError, match=message):
        kind().fit(make(), [0, 1])


def test_a_nan_is_named_in_a_later_tile_and_in_prediction():
    X, tensor, y = pair("softmax", "float32")
    model = ogive.LogisticRegression().fit(X, y)
    tensor[801, 5] = np.nan
    for call in (lambda: model.predict(tensor), lambda: model.fit(tensor, y)):
        with watched(), pytest.raises(ogive.InputError, match="NaN at row 801, column 5"):
            call()


def test_methods_that_walk_rows_run_on_the_host():
    X, tensor, y = pair("logistic", "float64")
    with pytest.raises(ogive.InputError, match="rows in the CPU's memory"):
        ogive.LogisticRegression(solver="sgd").fit(tensor, y)
    host = ogive.LogisticRegression(solver="sgd").fit(X, y)
    assert_same(ogive.LogisticRegression(solver="sgd", device="cpu").fit(tensor, y), host)
    chunks = [
        ogive.LogisticRegression().partial_fit(*a) for a in ((X, y), (tensor, torch.tensor(y)))
    ]
    assert np.array_equal(chunks[0].coef_, chunks[1].coef_)


@pytest.mark.parametrize(
    ("device", "message"),
    [(ABSENT, "'cuda:99' is not available"), ("gpu", "must be 'cpu', 'cuda'"), ("mps", "float64")],
)
def test_an_absent_device_is_a_clear_error(device, message):
    X, y = problem("logistic")
    with pytest.raises(ogive.InputError, match=message):
        ogive.LogisticRegression(device=device).fit(X, y)
    with pytest.raises(ogive.InputError, match=message):
        ogive.fit("not read.csv", "y", device=device)


def test_tiles_shrink_on_a_card_that_is_nearly_full(monkeypatch):
    device = TorchDevice(torch.device("cuda"))
    monkeypatch.setattr(device, "free_bytes", lambda: 10**9)
    assert 10**7 < 4 * 8 * device.tile_size < 10**9 / 2


def test_a_reversed_array_of_one_element_is_sent():
    assert TorchDevice(torch.device("cpu")).put(np.ones((2, 1))[:, ::-1]).shape == (2, 1)


def test_the_command_line(tmp_path, capsys):
    file, model = str(tmp_path / "rows.csv"), str(tmp_path / "m.ogive")
    np.savetxt(
        file, np.c_[problem("logistic", width=2)], delimiter=",", header="a,b,y", comments=""
    )
    command = ["fit", file, "--target", "y", "-o", model, "--device"]
    assert main([*command, ABSENT])
    assert "is not available" in capsys.readouterr().err
    with watched() as traffic:
        assert not main([*command, "cpu:0"])
    assert traffic.products
    assert ogive.load(model).report.converged
    capsys.readouterr()
    assert not main(["infer", file, "y ~ a + b"])
    expected = capsys.readouterr().out
    with watched(free_bytes=0) as traffic:
        assert not main(["infer", file, "y ~ a + b", "--device", "cpu:0"])
    assert traffic.products
    assert capsys.readouterr().out == expected


def test_a_model_loads_and_predicts_where_there_is_no_pytorch(tmp_path):
    X, tensor, y = pair("softmax", "float32")
    model = ogive.LogisticRegression().fit(tensor, torch.tensor(y)).set_params(device="cuda")
    (tmp_path / "saved").write_bytes(pickle.dumps((model, X, model.predict(tensor).numpy())))
    script = """if True:
        import pickle, sys
        class Absent:
            def find_spec(self, name, *_):
                if name in ("torch", "cupy"):
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, Absent())
        model, X, labels = pickle.load(open(sys.argv[1], "rb"))
        assert (model.predict(X) == labels).all()
        model.fit(X, labels)
    """
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "saved"], capture_output=True)
    assert b"InputError: device 'cuda' is not available: it needs PyTorch or CuPy" in done.stderr
