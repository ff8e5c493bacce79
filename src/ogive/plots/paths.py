"""The picture of a path: each coefficient against the penalty."""

from typing import Any

import numpy as np

from ogive.errors import InputError
from ogive.plots.canvas import alpha_scale, axes, legend

_NAMED, _DRAWN = 10, 500  # lines


def path(fitted: Any, *, names: Any = None, output: int = 0, ax: Any = None) -> Any:
    """The coefficients of `ogive.path` as alpha falls. The ten largest are named.

    `output` is the place of a class or a target, where there are several.
    """
    coefs = fitted.coefs.reshape(len(fitted.alphas), -1, fitted.coefs.shape[-1])
    if output not in range(coefs.shape[1]):
        raise InputError(f"output must be from 0 to {coefs.shape[1] - 1}, not {output!r}")
    names = fitted.names if names is None else list(names)
    if names is not None and len(names) != coefs.shape[2]:
        raise InputError(f"names has {len(names)} entries, for {coefs.shape[2]} coefficients")
    order = np.argsort(fitted.alphas)
    sizes = np.maximum(coefs[:, output].max(axis=0), -coefs[:, output].min(axis=0))
    columns = np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _DRAWN)]
    alphas, lines = fitted.alphas[order], coefs[:, output, columns][order]
    ax = axes(ax, (7.6, 4.2))
    ax.axhline(0, color="0.3", linewidth=0.6)
    ax.plot(alphas, lines[:, _NAMED:], color="0.75", linewidth=0.6)
    if handles := ax.plot(alphas, lines[:, :_NAMED]):
        labels = [f"x{j}" if names is None else names[j] for j in columns[:_NAMED]]
        legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    alpha_scale(ax, alphas)
    ax.xaxis.set_inverted(True)
    ax.set(xlabel="alpha", ylabel="coefficient")
    return ax
