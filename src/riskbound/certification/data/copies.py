"""Tell copied rows from those that repeat by chance, and split a table that has copies.

Chance repeats are independent draws, and must all be counted. Copies are not, and must be counted
once. Where chance does not explain the repeats a file still cannot prove that they are copies, so
the split serves both cases, and the larger of two bounds is reported.
"""

import numpy as np
from scipy import sparse
from scipy.special import pdtrc
from scipy.stats import binom

from riskbound.certification.data.fingerprint import as_single, hash_cells
from riskbound.runtime.arrays import Bools, Floats, Ints, Matrix
from riskbound.runtime.threads import spans

_DEPENDENCE = 3  # Columns depend on each other, so rows meet this much more often than predicted.
_HARMLESS_SHARE = 0.01  # Of a class. Copies lower its error count by at most their share of it.
_COMMON = 10  # A row that is expected this often belongs to the source, whatever else was copied.
_MIXED_SHARE = 0.25
_IF_COARSE = 1000, 0.05  # In place of the first two.
_FEWEST_MULTIPLES = 12  # So many counts share a factor by chance once in 4,000 tables.
_BLOCK_CELLS = 2**21


def find_originals(
    values: Matrix, hashes: np.ndarray, truth: Ints, scale: float = 1.0
) -> Ints | None:
    """A number for each row that it shares with its copies. None if chance explains all repeats.

    The rows may be a sample, each with all its repeats, from a table `scale` times as long.
    """
    ordered = np.sort(hashes)
    if not (ordered[1:] == ordered[:-1]).any():
        return None
    _, first, cells, counts = np.unique(hashes, True, True, True)
    if not _is_material(counts[cells] > 1, np.zeros(len(truth)), truth):
        return None
    labelled = cells * (truth.max() + 1) + truth
    # Copies share a label, so a frequent row with several labels was drawn again and again. Where
    # such rows abound the table is coarse, however much its columns depend on each other.
    labels = np.bincount(np.unique(labelled) // (truth.max() + 1))
    is_drawn = (counts >= _COMMON) & (labels > 1)
    is_coarse = counts[is_drawn].sum() > _MIXED_SHARE * len(truth)
    expected = scale * _expected_counts(values[first], counts)
    dependence, harmless = _IF_COARSE if is_coarse else (_DEPENDENCE, _HARMLESS_SHARE)
    allowed = dependence * expected
    is_suspect = (counts - 1 > allowed) & ~is_drawn
    if _is_material(is_suspect[cells], pdtrc(np.floor(allowed), expected)[cells], truth, harmless):
        # A row with several labels may be two originals that met, unless it far outnumbers theirs.
        is_common = (expected >= _COMMON) | (is_drawn & (counts > _COMMON * np.median(counts)))
        is_copied = is_suspect | ~is_common
        originals = np.where(is_copied[cells], cells, len(counts) + np.arange(len(cells)))
        return np.unique(originals, return_inverse=True)[1]
    return _whole_copies(labelled)


def _is_material(
    found: Bools, chances: Floats, truth: Ints, harmless: float = _HARMLESS_SHARE
) -> bool:
    """Whether some class has clearly more such rows than their `chances` account for."""
    rows, seen, expected = (np.bincount(truth, each) for each in (None, found, chances))
    noise = 4 * np.sqrt(2 * expected) + 2  # The rows come in pairs, and one pair shows nothing.
    return bool((seen > 2 * expected + noise + harmless * rows).any())


def _expected_counts(distinct: Matrix, counts: Ints) -> Floats:
    """How often each of these rows would occur if the columns were independent."""
    total, (height, width) = counts.sum(), distinct.shape
    logs = np.full(height, np.log(total))
    step = width if sparse.issparse(distinct) else _BLOCK_CELLS // height
    for columns in spans(width, step):
        block = distinct if sparse.issparse(distinct) else as_single(distinct[:, columns])
        block = sparse.coo_array(block)
        block.eliminate_zeros()
        weights = counts[block.row]
        levels = np.unique(hash_cells(block.data, block.col), return_inverse=True)[1]
        # Begin with a row of zeros, and correct for each cell that is not one.
        zeros = np.maximum(total - np.bincount(block.col, weights, block.shape[1]), 1)
        changes = np.log(np.bincount(levels, weights)[levels] / zeros[block.col])
        logs += np.log(zeros / total).sum() + np.bincount(block.row, changes, height)
    return np.exp(logs)


def _whole_copies(cells: Ints) -> Ints | None:
    """A table appended to itself shows even in coarse rows: their counts share a factor."""
    counts = np.unique(cells, return_counts=True)[1]
    if len(counts) < _FEWEST_MULTIPLES or (factor := np.gcd.reduce(counts)) == 1:
        return None
    return np.argsort(np.argsort(cells, kind="stable")) // factor


def split_copies(
    originals: Ints, holdout: float, generator: np.random.Generator
) -> tuple[Ints, Ints, Ints]:
    """The training rows, a test that is valid for chance repeats, and one that is for copies.

    The first test is rows held out by their own coins, whose values training never sees. The
    second is one row each of some originals with no copy in training. Every original has the same
    chance to be among them, however often it was copied.
    """
    is_held = generator.random(len(originals)) < holdout
    counts = np.bincount(originals)
    in_training = np.bincount(originals[~is_held], minlength=len(counts))
    # An original with many copies is seldom held out whole, so some are withdrawn from training.
    rate = min(1.0, holdout / (1 - holdout))
    is_withdrawn = (in_training > 1) & (generator.random(len(counts)) < rate)
    absence = holdout**counts + binom.sf(1, counts, 1 - holdout) * rate
    is_drawn = generator.random(len(counts)) < absence.min() / absence
    is_counted = is_drawn & (is_withdrawn | (in_training == 0))
    first = np.unique(originals, return_index=True)[1]
    training = np.flatnonzero(~is_held & ~is_withdrawn[originals])
    return training, np.flatnonzero(is_held), first[is_counted]
