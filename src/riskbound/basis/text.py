"""`TextBasis`."""

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from riskbound.basis.curves import FEWEST_ROWS
from riskbound.basis.ngrams import Vocabulary
from riskbound.design.parts import refuse_partitions
from riskbound.runtime.arrays import Matrix
from riskbound.runtime.errors import InputError
from riskbound.runtime.sklearn_compat import Interval

MOST_NGRAMS = 20_000


class TextBasis(TransformerMixin, BaseEstimator):
    """Texts as a sparse matrix of their words, pairs of words, and runs of 3 to 5 characters.

    X is a list or a series of texts, or a table of one column. A feature is the n-gram's inverse
    document frequency where the text holds it, however often, and each row then gets the length 1.
    Case is ignored. `TableEncoder` does the same with each column of free text.

    Parameters
    ----------
    max_features : int, default=20000
        The commonest n-grams are kept.
    min_rows : int, default=5
        An n-gram is kept only if so many different texts hold it. Rarer ones may identify people,
        as may one with five digits in a row or the @ of an address, which is never kept.

    Attributes
    ----------
    ngrams_ : tuple of str
        A space stands for the edge of a word.
    n_features_out_, n_features_in_, feature_names_in_
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        name: [Interval(Integral, 1, None, closed="left")] for name in ("max_features", "min_rows")
    }

    def __init__(self, max_features: int = MOST_NGRAMS, *, min_rows: int = FEWEST_ROWS) -> None:
        self.max_features = max_features
        self.min_rows = min_rows

    @property
    def ngrams_(self) -> tuple[str, ...]:
        return self._vocabulary.ngrams

    @property
    def n_features_out_(self) -> int:
        return len(self.ngrams_)

    def fit(self, X: Any, y: object = None) -> Self:
        self._validate_params()
        vocabulary = Vocabulary.learn(self._texts(X), int(self.max_features), int(self.min_rows))
        if not vocabulary.ngrams:
            raise InputError(
                f"No n-gram is in {self.min_rows} different texts. Give more, or lower min_rows."
            )
        self._vocabulary, self.n_features_in_ = vocabulary, 1
        self.__dict__.pop("feature_names_in_", None)
        (name,) = getattr(X, "columns", [getattr(X, "name", None)])
        if name and isinstance(name, str):
            self.feature_names_in_ = np.array([name], object)
        return self

    def transform(self, X: Any) -> Matrix:
        check_is_fitted(self, "n_features_in_")
        return self._vocabulary(self._texts(X))

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        check_is_fitted(self, "n_features_in_")
        return np.array(self.ngrams_, object)

    def _texts(self, X: Any) -> list[str | None]:
        refuse_partitions(self, X)
        cells = np.asarray(X, dtype=object)
        if cells.ndim == 0 or cells.shape[1:] not in ((), (1,)):
            raise InputError(
                f"TextBasis takes one text for each row, and X has the shape {cells.shape}. For "
                "a table of several columns, use TableEncoder."
            )
        texts = cells.ravel().tolist()
        for cell in texts:
            if not isinstance(cell, str) and str(cell) not in ("None", "nan", "<NA>"):
                raise InputError(f"TextBasis takes text, and X holds {cell!r}.")
        return [cell if isinstance(cell, str) else None for cell in texts]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags
