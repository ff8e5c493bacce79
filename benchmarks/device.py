"""Embeddings in float32 on a GPU. Without one, small shapes run through PyTorch on the CPU."""

import json
import math
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import ogive
from benchmarks.data import SEED
from benchmarks.harness import GAP, Result, best_time, row, time_to_answer

# Rows, columns and classes: on a GPU, and on the CPU.
SHAPES = {
    "binary": ((10_000_000, 256, 2), (100_000, 256, 2)),
    "softmax": ((1_000_000, 768, 100), (20_000, 128, 20)),
}
_CHUNK = 100_000


def embeddings(n_rows, width, classes, place):
    """Rows of length 1 with a common mean and a falling spectrum, made on the device."""
    import torch

    random = torch.Generator(place).manual_seed(SEED)
    options = {"generator": random, "device": place}
    spectrum = torch.arange(1, width + 1, device=place) ** -0.5
    mixing = spectrum[:, None] * torch.linalg.qr(torch.randn(width, width, **options))[0]
    mean = torch.randn(width, **options) * spectrum.norm() / math.sqrt(2 * width)
    coef = torch.randn(width, classes, **options)
    X, y = torch.empty(n_rows, width, device=place), []
    for rows in X.split(_CHUNK):
        varying = torch.randn(rows.shape, **options) @ mixing
        rows[:] = torch.nn.functional.normalize(varying + mean)
        scores = varying @ coef * (2 / spectrum.norm())
        noise = -torch.empty_like(scores).exponential_(generator=random).log()
        y.append((scores + noise).argmax(dim=1))
    return X, torch.cat(y)


def summed_loss(X, y, coef, intercept):
    from torch.nn import functional

    scores = functional.linear(X, coef, intercept)
    if len(coef) > 1:
        return functional.cross_entropy(scores, y, reduction="sum")
    return functional.binary_cross_entropy_with_logits(scores[:, 0], y.to(X), reduction="sum")


def objective(model, X, y):
    """At C = 1, in float64, from the coefficients alone."""
    import torch

    coef, intercept = (
        torch.as_tensor(part, dtype=torch.float64, device=X.device)
        for part in (model.coef_, model.intercept_)
    )
    chunks = zip(X.split(_CHUNK), y.split(_CHUNK), strict=True)
    total = sum(summed_loss(rows.double(), own, coef, intercept) for rows, own in chunks)
    return float(total + coef.square().sum() / 2) / len(X)


def torch_lbfgs(X, y, outputs, tol):
    import torch

    coef = torch.zeros(outputs, X.shape[1], device=X.device, requires_grad=True)
    intercept = torch.zeros(outputs, device=X.device, requires_grad=True)
    optimiser = torch.optim.LBFGS(
        [coef, intercept], max_iter=3000, tolerance_grad=tol, tolerance_change=1e-14,
        line_search_fn="strong_wolfe",
    )  # fmt: skip

    def closure():
        optimiser.zero_grad()
        value = (summed_loss(X, y, coef, intercept) + coef.square().sum() / 2) / len(X)
        value.backward()
        return value

    optimiser.step(closure)
    return SimpleNamespace(coef_=coef.detach(), intercept_=intercept.detach())


def scikit_lbfgs(X, y, tol):
    import sklearn
    from sklearn.linear_model import LogisticRegression

    with sklearn.config_context(array_api_dispatch=True):
        return LogisticRegression(tol=tol, max_iter=3000).fit(X, y)


def one_pass(X, y):
    """The call that takes the loss and the gradient of two classes over all rows."""
    from ogive.core.block import Block
    from ogive.core.loss import Loss
    from ogive.core.validate import as_design
    from ogive.objective.objective import Objective
    from ogive.sources.choice import source_of

    block = Block(as_design(X), y.cpu().numpy()[:, None])
    function = Objective(source_of(block), Loss.named("logistic"))
    return lambda: function.at(function.null_model())


def compare(name):
    import torch

    on_gpu = torch.cuda.is_available()
    n_rows, width, classes = SHAPES[name][not on_gpu]
    X, y = embeddings(n_rows, width, classes, "cuda" if on_gpu else "cpu")

    def waited(call):
        """A GPU works on after a call returns."""

        def whole(*arguments):
            result = call(*arguments)
            torch.get_device_module(X.device).synchronize()
            return result

        return whole

    optimum = objective(ogive.LogisticRegression(tol=1e-7).fit(X, y), X, y)
    least = {}

    def excess(fit):
        peer, model = fit
        gap = objective(model, X, y) / optimum - 1
        assert gap > -0.01 * GAP, "a peer found a better optimum"
        least[peer] = min(gap, least.get(peer, gap))
        return gap

    ours = ogive.LogisticRegression().fit(X, y)
    assert excess(("ogive", ours)) <= GAP
    seconds = best_time(waited(lambda: ours.fit(X, y)), 2)
    fits = {
        "torch.optim.LBFGS": lambda tol: torch_lbfgs(X, y, len(ours.coef_), tol),
        "scikit-learn lbfgs": lambda tol: scikit_lbfgs(X, y, tol),
    }
    peers = {}
    for peer, fit in fits.items():  # in float32 a peer may never get there, so each is let finish
        peers[peer] = time_to_answer(waited(lambda tol, p=peer, f=fit: (p, f(tol))), excess, 120)
    reading = best_time(waited(X.sum), 0.5)
    where = torch.cuda.get_device_name() if on_gpu else "PyTorch on the CPU, not a GPU"
    notes = [where, f"{ours.report_.passes:.0f} passes"]
    if classes == 2:
        share = reading / best_time(waited(one_pass(X, y)))
        notes.append(f"a pass at {share:.0%} of measured bandwidth (target on a GPU: 60%)")
    for peer, time in peers.items():
        reached = math.isfinite(time)
        notes.append(f"{peer} {time:.3g} s" if reached else f"{peer} ends {least[peer]:.0e} short")
    work = f"{n_rows:,} x {width} float32, {classes} classes"
    return Result(work, 3, seconds, peers, reading * ours.report_.passes, "; ".join(notes))


@row("device")
def device():
    """scikit-learn's array API needs SciPy's, which is chosen when SciPy is first imported."""
    if os.environ.get("SCIPY_ARRAY_API") == "1":
        yield from map(compare, SHAPES)
        return
    script = "import json, benchmarks.device as d; [print(json.dumps(r)) for r in d.device()]"
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[1], env=environment, text=True
    )
    yield from (Result(*json.loads(line)) for line in output.splitlines())
