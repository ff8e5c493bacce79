"""What each operation costs, in passes. Choices rest on these, never on a clock."""

from ogive.core.block import SMALL_BLOCK
from ogive.core.design import product_work
from ogive.objective.objective import Objective

# Work is counted in dense elements read from memory. In that time BLAS does about 60 float32
# operations, and a call from Python takes about as long as 50,000 of them.
_FLOPS, _CALL = 60, 5e4
MAX_FACTOR = 8192  # the side of the largest matrix that is formed: 0.5 GB


def wait_for(cost: float) -> float:
    """The passes to spend before paying this cost: never so many that the iterations run out."""
    return min(cost, 4000) if cost < float("inf") else cost


class Costs:
    def __init__(self, objective: Objective) -> None:
        self.n_rows, self._stored = objective.census.n_rows, objective.census.n_stored
        self._dense, self._sparse = objective.n_dense, objective.n_columns - objective.n_dense
        self.width, outputs = objective.shape
        self.work = product_work(self.n_rows, self._dense, self._stored, outputs) + 2 * _CALL
        self.toll = objective.source.toll(self.n_rows * self._dense + self._stored)
        self.work += self.toll
        self._outputs = outputs
        self._classes = outputs if objective.loss.is_softmax else 2
        self.hessian_side = self.width * (self._classes - 1)

    def gram(self, every: int = 1) -> float:
        """One weighted X'X."""
        dense = self.n_rows * (self._dense * (1.5 + self._dense / _FLOPS) + 5)
        sparse = self._stored * (2 * self._stored / self.n_rows + self._dense + 2)
        return ((dense + sparse) / every + 40 * self.width**2 + _CALL) / self.work

    def factorisation(self, side: int) -> float:
        if side > MAX_FACTOR:
            return float("inf")
        return (side**3 / 50 + 50 * side**2 + _CALL) / self.work

    def hessian(self, every: int = 1) -> float:
        """Forming the Hessian from one row in `every`, and factorising it."""
        pairs = self._classes * (self._classes - 1) / 2
        if self.n_rows * self.width < SMALL_BLOCK:  # one call serves all pairs
            pairs = min(pairs, 2 + self.n_rows * self.hessian_side**2 / _FLOPS / _CALL)
        return 1 / every + pairs * self.gram(every) + self.factorisation(self.hessian_side)

    def kronecker(self, every: int = 1) -> float:
        """Its two factors and their eigenvectors."""
        eigenvectors = 12 * (self.factorisation(self.width) + self.factorisation(self._classes))
        return 2 / every + self.gram(every) + eigenvectors

    def favour_dual(self) -> bool:
        """The dual method takes about 9 epochs, and more once rows outnumber columns."""
        mostly_sparse = self._dense * self.n_rows < 4 * self._stored
        return mostly_sparse and 9 * max(1, self.n_rows / self.width) ** 0.5 < self.primal_fit()

    def primal_fit(self) -> float:
        """What 50 passes and their work on long vectors cost, in epochs of the dual method.

        An epoch has one thread and solves an equation for each row, so short rows count against it.
        """
        outputs = self._outputs
        equation = 500 if outputs == 1 else 1400 + 25 * outputs
        epoch = self._stored * (10 + outputs) + self.n_rows * equation
        return 50 * (self.work + 40 * self.width * outputs) / epoch

    def sampling(self, cost: float, width: int = 0) -> int:
        """How thinly to sample for a matrix of this cost: a third of a pass, or 25 rows a column.

        Sparse columns are rare by nature, so a sample would miss them.
        """
        if self._sparse or self.work < 20 * _CALL:
            return 1
        rows = 25 * (width or self.width) + 1000
        return max(1, min(int(3 * cost), self.n_rows // rows)) - 1 | 1
