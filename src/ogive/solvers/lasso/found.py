"""What the compiled walk and coordinate descent return."""

from typing import NamedTuple

import numpy as np

from ogive.solvers.report import Ending, Outcome, Step, Trace


class Found(NamedTuple):
    """The solution for one alpha."""

    theta: np.ndarray
    value: float
    error: float
    history: list[Step]

    def ending(self, trace: Trace) -> Ending:
        """It also adds the steps to the trace."""
        before = trace.iterations
        trace.history += [s._replace(iteration=s.iteration + before) for s in self.history]
        trace.iterations += len(self.history) - 1
        return Ending(self.theta, self.value, self.error, Outcome.CONVERGED)
