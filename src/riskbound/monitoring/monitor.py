"""`Monitor`."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import reduce
from itertools import count
from typing import Any

from riskbound.certification.certificate import Certificate
from riskbound.certification.data.rows import count_rows
from riskbound.design.parts import Parts, is_partitioned
from riskbound.monitoring.batch import Batch, Gatherer
from riskbound.monitoring.repeats import SeenBatchError
from riskbound.monitoring.state import State, updating
from riskbound.monitoring.status import Status
from riskbound.monitoring.step import add_batch
from riskbound.monitoring.watched import Watched
from riskbound.runtime.errors import InputError
from riskbound.runtime.paths import at_home

Chunk = tuple[Any, Any, Any]  # X, y and groups.
_IN_MEMORY = threading.Lock()  # Shared, since a monitor with its own could not be pickled.


class Monitor:
    """Watch a fitted classifier, one batch of new rows at a time.

    With labels, it raises an alarm once a rate of the certificate is shown to be broken. While
    every rate stays within its limit, the chance of ever raising one is at most 1 − the
    certificate's confidence, however many batches come. With or without labels, it gives the
    population stability index of each column and of the score, which certifies nothing.

    Parameters
    ----------
    model : CertifiedClassifier, any other fitted classifier, or a fit from `logit`
    state : path, optional
        The file in which the evidence is kept, as by `riskbound monitor --state`. It is created by
        the first batch. Without it, the evidence is lost with this object.
    certificate : Certificate, optional
        One that `certify` gave for this model. The default is the model's own.
    """

    def __init__(
        self,
        model: Any,
        state: str | os.PathLike[str] | None = None,
        *,
        certificate: Certificate | None = None,
    ) -> None:
        self._watched = Watched.of(model, certificate)
        self._path = None if state is None else at_home(state).absolute()
        self._state = State(self._watched.digest)
        self._read()  # A wrong file is refused before any work is done.

    def update(
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        name: str | None = None,
        independent: bool = False,
    ) -> Status:
        """Add a batch, and return the new `status`.

        `y` may be absent, or have None or NaN for some rows; the batch may then be given again
        with more labels. Any other batch that was seen before is refused with a `ValueError`, which
        leaves the state as it was. `groups` and `independent` are as in `certify`. The `name` is
        shown in reports.
        """
        if not is_partitioned(X):
            return self._update([(X, y, groups)], name, independent)
        parts, gatherer = Parts.of(X), self._gatherer
        beside = (
            None if each is None else parts.beside(each, called)
            for each, called in ((y, "y"), (groups, "groups"))
        )
        pieces = parts.map(gatherer.piece, *beside, parts.positions).fold(gatherer.merge)
        return self._add(pieces, name, independent)

    @property
    def status(self) -> Status:
        """What has been found so far, by this monitor or by others with the same file."""
        return self._status(self._read())

    def _update(self, chunks: Iterable[Chunk], name: str | None, independent: bool) -> Status:
        gatherer, positions = self._gatherer, count()
        pieces = (gatherer.piece(*each, next(positions)) for each in chunks if count_rows(each[0]))
        return self._add(reduce(gatherer.merge, pieces, []), name, independent)

    def _add(self, pieces: list[Batch], name: str | None, independent: bool) -> Status:
        if not pieces:
            raise InputError("The batch has no rows.")
        batch = self._gatherer.batch(pieces)
        date = datetime.now(UTC).isoformat(timespec="seconds")
        about = {"name": None if name is None else str(name), "date": date}
        with self._updating() as state:
            try:
                add_batch(state, self._watched, batch, about, independent)
            except SeenBatchError as refusal:  # The run that added it may have died unheard.
                alarm = "\nThe alarm is raised." * self._status(state).alarm
                raise SeenBatchError(f"{refusal}{alarm}") from None
            return self._status(state)

    @contextmanager
    def _updating(self) -> Iterator[State]:
        if self._path is None:
            with _IN_MEMORY:
                yield self._state
        else:
            with updating(self._path, self._watched.digest) as state:
                yield state

    @property
    def _gatherer(self) -> Gatherer:
        return Gatherer(self._watched)

    def _read(self) -> State:
        return self._state if self._path is None else State.read(self._path, self._watched.digest)

    def _status(self, state: State) -> Status:
        watched = self._watched
        return Status._of(state, watched.watches, watched.certificate, watched.reference)
