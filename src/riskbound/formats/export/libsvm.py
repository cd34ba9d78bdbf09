"""A plan as LIBSVM's model file, and the range file with which `svm-scale` does its preprocessing.

A linear model becomes a linear-kernel machine whose support vectors are its weight vectors.
"""

from dataclasses import dataclass
from pathlib import Path
from shlex import quote
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from riskbound.formats.export.blocks import Block, ingredients
from riskbound.formats.export.plan import KernelSums, Linear, Plan
from riskbound.kernels.kernel import Kernel
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, notify
from riskbound.tables.parsing.matching import are_positional

_WIDTHS_IN_SIX_DIGITS = (
    20  # Of the kernel. Nearer to 0, rounding moves a value by under 1e-4 of one.
)
_INSTEAD = "Export to ONNX instead."
_UNLOGGED = "Fit again with --no-log-scale, or TableEncoder(log_scale=False), or export to ONNX."
_OBSTACLES = {
    "text": "is a category",
    "date": "holds dates",
    "missing": "has gaps",
    "asinh": "has a heavy tail and so is put on a log scale",
}


@dataclass(frozen=True)
class Files:
    model: str
    ranges: str
    is_scaled: bool
    only: range | None  # Without scaling, the features that must be picked out by other means.
    has_probabilities: bool
    columns: list[str]

    def usage(self, model: Path, ranges: Path) -> str:
        scale = f"  svm-scale -r {quote(str(ranges))} DATA > SCALED\n" * self.is_scaled
        if self.only:
            is_other = f"$i + 0 < {self.only[0]} || $i + 0 > {self.only[-1]}"
            program = f'{{ for (i = 2; i <= NF; i++) if ({is_other}) $i = ""; print }}'
            scale = f"  awk {quote(program)} DATA > SCALED\n"
        arguments = "-b 1 " * self.has_probabilities + ("SCALED" if scale else "DATA")
        predict = f"  svm-predict {arguments} {quote(str(model))} OUTPUT"
        order = f"\nIts features, from 1, are the columns {listed(self.columns, 8)}."
        order *= not are_positional(self.columns)
        return f"To score an svmlight file:\n{scale}{predict}{order}"


class _Scaling(NamedTuple):
    """Each feature is (column − origin) / unit."""

    columns: Ints
    origins: Floats
    units: Floats


def write_libsvm(plan: Plan) -> Files:
    decision = plan.decision
    if decision.scorer is None:
        raise InputError(f"LIBSVM's format holds only linear models and kernel SVMs. {_INSTEAD}")
    if plan.labels is None and decision.scores.width > 1:
        raise InputError(f"LIBSVM's format holds a regression of one target only. {_INSTEAD}")
    scaling, machine = _scaling(plan), _as_duels(plan, decision.scorer)
    if len(np.unique(scaling.columns)) < len(scaling.columns):
        raise InputError(f"The model uses a column twice, which svm-scale cannot do. {_INSTEAD}")
    kernel, pairs = machine.kernel, len(machine.intercepts)
    fields: dict[str, object] = {
        "svm_type": "c_svc" if plan.labels else "epsilon_svr",
        "kernel_type": "polynomial" if kernel.name == "poly" else kernel.name,
        **({"degree": kernel.degree} if kernel.name == "poly" else {}),
        **({"gamma": _words([kernel.gamma])} if kernel.name != "linear" else {}),
        **({"coef0": _words([kernel.coef0])} if kernel.name in {"poly", "sigmoid"} else {}),
        "nr_class": len(machine.counts),
        "total_sv": machine.betas.shape[1],
        "rho": _words(-machine.intercepts),
    }
    # With probabilities svm-predict takes the likeliest class, and would ignore a threshold.
    has_probabilities = decision.probabilities is not None and not decision.has_threshold
    if plan.labels:
        fields["label"] = _words(_labels(plan))
        if has_probabilities:  # The scores are log odds already.
            fields |= {"probA": _words([-1] * pairs), "probB": _words([0] * pairs)}
        fields["nr_sv"] = _words(machine.counts)
    if has_probabilities and pairs > 1:
        notify(
            "On a row whose classes are all but level, svm-predict may choose another: it finds "
            "the probabilities of more than two classes only to within about 0.005."
        )
    elif decision.by_duels:
        notify(
            "On a row whose classes are level in votes, svm-predict may choose another: it takes "
            "the first, where predict takes the one with the highest total score."
        )
    indices = scaling.columns + plan.index_base
    header = [f"{name} {value}" for name, value in fields.items()]
    model = "\n".join([*header, "SV", *_vector_lines(machine, indices), ""])
    is_scaled = bool(scaling.origins.any() or (scaling.units != 1).any())
    is_scaled |= len(indices) < len(plan.columns)
    # svm-scale prints six digits, so it is left out where it has nothing to do. But a feature that
    # training lacked must be dropped before it adds to a distance.
    only = None
    if kernel.name == "rbf" and not is_scaled:
        is_scaled = float(abs(machine.vectors).max() * kernel.gamma**0.5) < _WIDTHS_IN_SIX_DIGITS
        only = None if is_scaled else range(plan.index_base, plan.index_base + len(indices))
    return Files(model, _ranges(plan, scaling), is_scaled, only, has_probabilities, plan.columns)


def _as_duels(plan: Plan, scorer: Linear | KernelSums) -> KernelSums:
    """LIBSVM's scores are positive where the first class of a pair wins."""
    sign = -1 if len(plan.names) == 2 else 1
    if isinstance(scorer, KernelSums):
        betas, intercepts = sign * scorer.betas, sign * scorer.intercepts
        return KernelSums(scorer.kernel, scorer.vectors, scorer.counts, betas, intercepts)
    n_classes = max(2, len(plan.names))
    first, second = np.triu_indices(n_classes, 1)
    coef = sign * np.c_[scorer.intercepts, scorer.weights.T]
    if not np.isfinite(coef).all():
        raise InputError(f"A class of this model has the prior 0, so no finite score. {_INSTEAD}")
    intercepts, vectors = coef[:, 0], coef[:, 1:]
    if n_classes == 2 or plan.decision.by_duels:  # A pair's vector goes with its first class.
        counts, betas = np.bincount(first, None, n_classes), np.eye(n_classes - 1)[:, second - 1]
    else:  # A duel is the difference of two scores, so the highest score wins all of its own.
        counts, betas = np.ones(n_classes, int), 2 * np.tri(n_classes - 1, n_classes) - 1
        intercepts = intercepts[first] - intercepts[second]
    return KernelSums(Kernel("linear"), vectors, counts, betas, intercepts)


def _labels(plan: Plan) -> list[int]:
    labels = plan.labels or []
    if all(not isinstance(each, str) and not each % 1 and abs(each) < 2**31 for each in labels):
        return list(map(int, labels))
    notify(
        "LIBSVM's labels are whole numbers, so the classes are numbered from 1: "
        f"{listed(plan.names, len(labels))}."
    )
    return list(range(1, len(labels) + 1))


def _vector_lines(machine: KernelSums, indices: Ints) -> list[str]:
    order = np.argsort(indices)
    vectors, indices = csr_array(machine.vectors)[:, order].sorted_indices(), indices[order]
    lines = []
    for betas, start, stop in zip(
        machine.betas.T, vectors.indptr, vectors.indptr[1:], strict=False
    ):
        stored = indices[vectors.indices[start:stop]].tolist(), vectors.data[start:stop].tolist()
        lines.append(" ".join([_words(betas), *map("{}:{!r}".format, *stored)]))
    return lines


def _ranges(plan: Plan, scaling: _Scaling) -> str:
    """svm-scale maps each pair of values to 0 and 1, and drops a column if the two are equal.

    With the origin at 0 a zero stays exactly zero, so sparse lines stay sparse.
    """
    ends = np.zeros((len(plan.columns), 2))
    ends[scaling.columns] = np.c_[scaling.origins, scaling.origins + scaling.units]
    lines = (f"{index} {_words(pair)}\n" for index, pair in enumerate(ends, plan.index_base))
    return "x\n0 1\n" + "".join(lines)


def _scaling(plan: Plan) -> _Scaling:
    places = {name: at for at, name in enumerate(plan.columns)}
    found: dict[Block, _Scaling] = {}
    for block in ingredients(plan.features):
        parts = [found[each] for each in block.operands if each in found]
        constants = [each.data for each in block.operands if each not in found]
        match block.operation, parts, constants:
            case "constant", _, _:
                continue
            case "input", _, _ if block.data.kind in {"number", "matrix"}:
                columns = np.array([places[name] for name in block.data.columns])
                found[block] = _Scaling(columns, np.zeros(block.width), np.ones(block.width))
            case "join", _, []:
                found[block] = _Scaling(*map(np.concatenate, zip(*parts, strict=True)))
            case "take", [x], []:
                found[block] = _Scaling(*(each[block.data] for each in x))
            case "fill" | "finite", [x], _:  # An svmlight line has no gaps.
                found[block] = x
            case "sum", [x], [value]:
                found[block] = x._replace(origins=x.origins - value * x.units)
            case "subtract", [x], [value] if block.operands[0] in found:
                found[block] = x._replace(origins=x.origins + value * x.units)
            case "divide", [x], [value] if block.operands[0] in found:
                found[block] = x._replace(units=x.units * value)
            case "multiply", [x], [value] if value.all():
                found[block] = x._replace(units=x.units / value)
            case _:
                raise _not_scaling(plan, block, parts)
    return found[plan.features]


def _not_scaling(plan: Plan, block: Block, parts: list[_Scaling]) -> InputError:
    is_input = block.operation == "input"
    what = "the model's preprocessing does more than that"
    if obstacle := _OBSTACLES.get(block.data.kind if is_input else block.operation):
        name = block.data.name if is_input else plan.columns[parts[0].columns[0]]
        what = f"column {name!r} {obstacle}"
    remedy = _UNLOGGED if block.operation == "asinh" else _INSTEAD
    return InputError(
        "LIBSVM takes complete numeric columns, which svm-scale can only shift and scale, but "
        f"{what}. {remedy}"
    )


def _words(values: object) -> str:
    return " ".join(map(repr, (np.asarray(values) + 0).tolist()))  # Adding 0 turns −0.0 into 0.0.
