"""A plan as LIBSVM's model file, and the range file with which `svm-scale` does its preprocessing.

A linear model becomes a linear-kernel machine whose support vectors are its weight vectors.
"""

from pathlib import Path
from shlex import quote
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from riskbound.formats.export.expressions import Expression, subexpressions
from riskbound.formats.export.plan import KernelSums, Linear, Plan
from riskbound.formats.export.writer import Output, Writer
from riskbound.kernels.kernel import Kernel
from riskbound.runtime.arrays import Floats, Ints
from riskbound.runtime.errors import InputError
from riskbound.runtime.notices import listed, notify
from riskbound.tables.parsing.matching import are_positional

# Of the kernel. Nearer to 0, rounding moves a value by under 1e-4 of one.
_WIDTHS_IN_SIX_DIGITS = 20
_INSTEAD = "Export to ONNX instead."
_UNLOGGED = "Fit again with --no-log-scale, or TableEncoder(log_scale=False), or export to ONNX."
_OBSTACLES = {
    "text": "is a category",
    "words": "is free text",
    "date": "holds dates",
    "missing": "has gaps",
    "asinh": "has a heavy tail and so is put on a log scale",
}


class _Scaling(NamedTuple):
    """Each feature is (column − origin) / unit."""

    columns: Ints
    origins: Floats
    units: Floats


def _write(plan: Plan, paths: list[Path]) -> Output:
    decision = plan.decision
    if decision.scorer is None:
        raise InputError(f"LIBSVM's format holds only linear models and kernel SVMs. {_INSTEAD}")
    if decision.position is not None:
        raise InputError(
            "LIBSVM's format cannot abstain, give sets, or flag one of more than two classes. "
            + _INSTEAD
        )
    if plan.labels is None and decision.scores.width > 1:
        raise InputError(f"LIBSVM's format holds a regression of one target only. {_INSTEAD}")
    scaling, machine = _scaling(plan), _one_vs_one(plan, decision.scorer)
    if len(np.unique(scaling.columns)) < len(scaling.columns):
        raise InputError(f"The model uses a column twice, which svm-scale cannot do. {_INSTEAD}")
    kernel, pairs = machine.kernel, len(machine.intercepts)
    kind = "c_svc" if plan.labels else "epsilon_svr"
    fields: dict[str, object] = {
        "svm_type": "one_class" if decision.is_one_class else kind,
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
    if plan.labels and not decision.is_one_class:
        fields["label"] = _words(_labels(plan))
        if has_probabilities:  # The scores are log odds already.
            fields |= {"probA": _words([-1] * pairs), "probB": _words([0] * pairs)}
        fields["nr_sv"] = _words(machine.counts)
    if has_probabilities and pairs > 1:
        notify(
            "On a row whose classes are all but level, svm-predict may choose another: it finds "
            "the probabilities of more than two classes only to within about 0.005."
        )
    elif decision.is_pairwise:
        notify(
            "On a row whose classes are level in votes, svm-predict may choose another: it takes "
            "the first, where predict takes the one with the highest total score."
        )
    indices = scaling.columns + plan.index_base
    header = [f"{name} {value}" for name, value in fields.items()]
    model = "\n".join([*header, "SV", *_vector_lines(machine, indices), ""])
    usage = _usage(plan, machine, scaling, has_probabilities, *(quote(str(x)) for x in paths))
    return Output([model.encode(), _ranges(plan, scaling).encode()], usage)


def _usage(
    plan: Plan, machine: KernelSums, scaling: _Scaling, has_chances: bool, model: str, ranges: str
) -> str:
    """svm-scale prints six digits, so it is left out where it has nothing to do.

    But a feature that training lacked must be dropped before it adds to a distance.
    """
    kernel, first, width = machine.kernel, plan.index_base, len(scaling.columns)
    scale = f"  svm-scale -r {ranges} DATA > SCALED\n"
    if not (scaling.origins.any() or (scaling.units != 1).any() or width < len(plan.columns)):
        if kernel.name != "rbf":
            scale = ""
        elif abs(machine.vectors).max() * kernel.gamma**0.5 >= _WIDTHS_IN_SIX_DIGITS:
            is_other = f"$i + 0 < {first} || $i + 0 > {first + width - 1}"
            program = f'{{ for (i = 2; i <= NF; i++) if ({is_other}) $i = ""; print }}'
            scale = f"  awk {quote(program)} DATA > SCALED\n"
    arguments = "-b 1 " * has_chances + ("SCALED" if scale else "DATA")
    order = f"\nIts features, from 1, are the columns {listed(plan.columns, 8)}."
    order *= not are_positional(plan.columns)
    return f"To score an svmlight file:\n{scale}  svm-predict {arguments} {model} OUTPUT{order}"


def _one_vs_one(plan: Plan, scorer: Linear | KernelSums) -> KernelSums:
    """LIBSVM's scores are positive where the first class of a pair wins."""
    sign = -1 if len(plan.names) == 2 and not plan.decision.is_one_class else 1
    if isinstance(scorer, KernelSums):
        betas, intercepts = sign * scorer.betas, sign * scorer.intercepts
        return KernelSums(scorer.kernel, scorer.vectors, scorer.counts, betas, intercepts)
    n_classes = max(2, len(plan.names))
    first, second = np.triu_indices(n_classes, 1)
    coef = sign * np.c_[scorer.intercepts, scorer.weights.T]
    if not np.isfinite(coef).all():
        raise InputError(f"A class of this model has the prior 0, so no finite score. {_INSTEAD}")
    intercepts, vectors = coef[:, 0], coef[:, 1:]
    if n_classes == 2 or plan.decision.is_pairwise:  # A pair's vector goes with its first class.
        counts, betas = np.bincount(first, None, n_classes), np.eye(n_classes - 1)[:, second - 1]
    else:  # A pair has the difference of two scores, so the highest score wins all of its own.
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
    found: dict[Expression, _Scaling] = {}
    for expr in subexpressions(plan.features):
        parts = [found[each] for each in expr.operands if each in found]
        constants = [each.data for each in expr.operands if each not in found]
        match expr.operation, parts, constants:
            case "constant", _, _:
                continue
            case "input", _, _ if expr.data.kind in {"number", "matrix"}:
                columns = np.array([places[name] for name in expr.data.columns])
                found[expr] = _Scaling(columns, np.zeros(expr.width), np.ones(expr.width))
            case "join", _, []:
                found[expr] = _Scaling(*map(np.concatenate, zip(*parts, strict=True)))
            case "take", [x], []:
                found[expr] = _Scaling(*(each[expr.data] for each in x))
            case "fill" | "finite", [x], _:  # An svmlight line has no gaps.
                found[expr] = x
            case "sum", [x], [value]:
                found[expr] = x._replace(origins=x.origins - value * x.units)
            case "subtract", [x], [value] if expr.operands[0] in found:
                found[expr] = x._replace(origins=x.origins + value * x.units)
            case "divide", [x], [value] if expr.operands[0] in found:
                found[expr] = x._replace(units=x.units * value)
            case "multiply", [x], [value] if value.all():
                found[expr] = x._replace(units=x.units / value)
            case _:
                raise _not_scaling(plan, expr, parts)
    return found[plan.features]


def _not_scaling(plan: Plan, expr: Expression, parts: list[_Scaling]) -> InputError:
    is_input = expr.operation == "input"
    what = "the model's preprocessing does more than that"
    if obstacle := _OBSTACLES.get(expr.data.kind if is_input else expr.operation):
        name = expr.data.name if is_input else plan.columns[parts[0].columns[0]]
        what = f"column {name!r} {obstacle}"
    remedy = _UNLOGGED if expr.operation == "asinh" else _INSTEAD
    if any(each.operation in ("piecewise", "exp") for each in subexpressions(plan.features)):
        what, remedy = "the model has a basis", f"Fit with --model svm or logistic. {_INSTEAD}"
    return InputError(
        "LIBSVM takes complete numeric columns, which svm-scale can only shift and scale, but "
        f"{what}. {remedy}"
    )


def _words(values: object) -> str:
    return " ".join(map(repr, (np.asarray(values) + 0).tolist()))  # Adding 0 turns −0.0 into 0.0.


WRITER = Writer(
    _write,
    {
        "": ("a LIBSVM model", rb"svm_type \w+\r?\nkernel_type "),
        ".range": ("a range file for svm-scale", rb"x\r?\n0 1\r?\n"),
    },
)
