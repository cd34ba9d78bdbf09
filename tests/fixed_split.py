"""A split that ignores the rows' values, for tests that must know which rows are held out."""

import numpy as np


def _order(n_rows, seed):
    return np.random.default_rng([seed, 0x72626D]).permutation(n_rows)


def shuffled(content, truth, seed):
    """In place of `Content.shuffled`: see the fixture `fixed_places`."""
    return _order(len(truth), seed), np.random.default_rng(seed)


def split_rows(n_rows, holdout, seed):
    """The training rows and the held-out rows that it leads to."""
    order, n_held = _order(n_rows, seed), round(n_rows * holdout)
    return np.sort(order[n_held:]), np.sort(order[:n_held])
