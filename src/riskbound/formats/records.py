"""How an instance becomes the declared fields of a record, and is built from them again."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from riskbound.formats.field_types import FieldType, Sizes
from riskbound.runtime.sklearn_compat import OUTPUT_SETTING, fill_dtype

Values = dict[str, Any]


class TooNewError(Exception):
    """The file holds a setting that the installed scikit-learn lacks."""


class Fitted(NamedTuple):
    """A field that `fit` sets. By default, the field `coef` is the attribute `coef_`."""

    type: FieldType
    attribute: str | None = None
    is_optional: bool = False  # Null in the file then stands for no such attribute.


class Contents(NamedTuple):
    params: Values  # The constructor's arguments.
    fitted: Values | None  # None if it is not fitted, as the candidates of a search are not.
    output: Values | None  # The arguments of `set_output`.
    extra: Values  # Attributes that the user added.


@dataclass(frozen=True)
class Record:
    home: str  # Its module and class, which may move: the file holds only the record's key.
    params: Mapping[str, FieldType]
    fitted: Mapping[str, Fitted] = field(default_factory=dict)
    invariant: Callable[[Any], bool] | None = None  # Of the instance, where types do not say all.

    @cached_property
    def cls(self) -> Any:
        module, _, name = self.home.partition(":")
        return getattr(import_module(module), name)

    @cached_property
    def attributes(self) -> dict[str, str]:
        return {name: each.attribute or f"{name}_" for name, each in self.fitted.items()}

    @cached_property
    def _param_fields(self) -> Mapping[str, Fitted]:
        return {name: Fitted(each) for name, each in self.params.items()}

    def contents(self, instance: Any) -> Contents:
        state = self._state(instance)
        params = {name: state.pop(name) for name in self.params}
        fitted = None
        if state.keys() & self.attributes.values():
            fitted = {name: state.pop(each, None) for name, each in self.attributes.items()}
        return Contents(params, fitted, state.pop(OUTPUT_SETTING, None), state)

    def instance(self, contents: Contents) -> Any:
        """Raises `ValueError` for a field that is unknown, missing or not of its type."""
        self._check(contents)
        instance = self._construct(contents.params)
        if contents.fitted is not None:
            self._restore(instance, contents.fitted)
        if contents.output is not None:
            instance.set_output(**contents.output)
        for name in contents.extra:
            is_declared = name in (*self.params, *self.attributes.values())
            if is_declared or inspect.getattr_static(self.cls, name, None) is not None:
                raise ValueError(f"data in place of {self.cls.__name__}.{name}")
        vars(instance).update(contents.extra)
        is_complete = contents.fitted is not None or not self.fitted
        if is_complete and self.invariant and not self.invariant(instance):
            raise ValueError(f"the fields of {self.cls.__name__} do not agree")
        return instance

    def _state(self, instance: Any) -> Values:
        return {name: each for name, each in vars(instance).items() if not self._is_cache(name)}

    def _construct(self, params: Values) -> Any:
        return self.cls(**params)

    def _is_cache(self, attribute: str) -> bool:
        return isinstance(inspect.getattr_static(self.cls, attribute, None), cached_property)

    def _restore(self, instance: Any, fitted: Values) -> None:
        for name, value in fitted.items():
            if value is not None or not self.fitted[name].is_optional:
                vars(instance)[self.attributes[name]] = value

    def _check(self, contents: Contents) -> None:
        sections = [(self._param_fields, contents.params)]
        if contents.fitted is not None:
            sections.append((self.fitted, contents.fitted))
        owner, sizes = self.cls.__name__, Sizes()
        for declared, values in sections:
            if missing := declared.keys() - values.keys():
                raise ValueError(f"{owner} lacks the field {min(missing)!r}")
            if unknown := values.keys() - declared.keys():
                raise ValueError(f"{owner} has the unknown field {min(unknown)!r}")
            for name, (field_type, _, is_optional) in declared.items():
                is_absent = is_optional and values[name] is None
                if not (is_absent or field_type(values[name], sizes)):
                    raise ValueError(f"the field {name!r} of {owner} has the wrong type or shape")


class DataRecord(Record):
    """For a class that keeps more than it should save. It has `_to_data` and `_from_data`."""

    def contents(self, instance: Any) -> Contents:
        return Contents({}, instance._to_data(), None, {})

    def instance(self, contents: Contents) -> Any:
        self._check(contents._replace(fitted=contents.fitted or {}))
        return self.cls._from_data(contents.fitted)


class LibraryRecord(Record):
    """For a transformer of scikit-learn's, whose private state changes between its releases.

    That state is never saved. A fit to one made-up row has the installed release set it up, and
    the documented attributes are then replaced.
    """

    @cached_property
    def _lacking(self) -> Values:
        """Switches that the installed release lacks. It acts as if they were off."""
        return dict.fromkeys(self.params.keys() - inspect.signature(self.cls).parameters, False)

    def contents(self, instance: Any) -> Contents:
        found = super().contents(instance)
        public = {name: each for name, each in found.extra.items() if not name.startswith("_")}
        return found._replace(extra=public)

    def _state(self, instance: Any) -> Values:
        return self._lacking | super()._state(instance)

    def _construct(self, params: Values) -> Any:
        if needed := [name for name in self._lacking if params[name]]:
            raise TooNewError(f"{self.cls.__name__}({needed[0]}=True)")
        return self.cls(**{name: params[name] for name in params.keys() - self._lacking})

    def _restore(self, instance: Any, fitted: Values) -> None:
        instance.fit(self._made_up_row(instance, fitted))
        super()._restore(instance, fitted)

    def _made_up_row(self, instance: Any, fitted: Values) -> np.ndarray:
        gap = getattr(instance, "missing_values", 0)
        is_text = gap is None or isinstance(gap, str)
        dtype = fitted.get("fill_dtype") or (object if is_text else float)
        return np.full((1, fitted["n_features_in"]), 2 if gap == 1 else 1, dtype)


class ImputerRecord(LibraryRecord):
    def contents(self, instance: Any) -> Contents:
        found = super().contents(instance)
        if found.fitted is not None:
            found.fitted["fill_dtype"] = fill_dtype(instance)
        return found

    def _restore(self, instance: Any, fitted: Values) -> None:
        """The imputer sets up its indicator in a way of its own, so that one is kept."""
        instance.fit(self._made_up_row(instance, fitted))
        indicator, saved = instance.indicator_, fitted["indicator"]
        if indicator is not None:
            indicator.features_ = saved.features_
        kept = {name: value for name, value in fitted.items() if name != "fill_dtype"}
        Record._restore(self, instance, kept | {"indicator": indicator})
