"""Where each coefficient goes under separation, from two linear programmes on all the margins."""

import numpy as np
from scipy.optimize import linprog


def limits(A):
    """0 for a finite estimate, and else inf, −inf, or NaN for either."""

    def moves(direction):
        return linprog(-direction, -A, np.zeros(len(A)), bounds=(-1, 1)).fun < -1e-7

    names = {(False, False): 0, (True, False): np.inf, (False, True): -np.inf}
    return [names.get((moves(axis), moves(-axis)), np.nan) for axis in np.eye(A.shape[1])]
