"""Whether an error that saturates has no minimum, because some of the rows are separated.

Its gradient then fades as the weights grow, so a small gradient does not prove an optimum.
"""

import numpy as np

from riskbound.design.design import Design
from riskbound.inference.columns import independent_columns
from riskbound.inference.cone import find_cone
from riskbound.inference.margins import Margins
from riskbound.objectives.pairs import against_reference
from riskbound.runtime.arrays import Floats, Ints, Matrix

MOST_TESTED = 1000  # Parameters. With more, the exact test would cost more than the fit.


def is_separated(
    X: Matrix, labels: Ints, coef: Floats, *, intercept: bool, one_against_rest: bool, exact: bool
) -> bool:
    """Unless `exact`, only a separation that `coef` itself achieves is found."""
    design = Design(X, intercept=intercept)
    problems = [(labels, against_reference(coef))]
    if one_against_rest and len(coef) > 1:
        problems = [((labels == k).astype(np.intp), coef[[k]]) for k in range(len(coef))]
    for sides, contrasts in problems:
        if Margins(design, sides, len(contrasts) + 1).are_positive(design.to_theta(contrasts)):
            return True
    if not exact or problems[0][1].size > MOST_TESTED:
        return False
    basis, equal = independent_columns(X, design), np.ones(len(labels))
    return len(basis.kept) > 0 and any(
        find_cone(Margins(basis.design, sides, len(each) + 1), equal, basis.to_theta(each))
        for sides, each in problems
    )
