"""Export to ONNX."""

from pathlib import Path
from typing import Any

import numpy as np

from riskbound.formats.export.plan import Plan
from riskbound.formats.export.writer import Output, Writer, required
from riskbound.runtime.arrays import Floats
from riskbound.runtime.notices import listed

_REMEDY = "Install riskbound with its [onnx] extra, or run: pip install onnx onnxruntime"


def _write(plan: Plan, paths: list[Path]) -> Output:
    required("onnx", "Exporting to ONNX", _REMEDY)
    from riskbound.formats.export.onnx.graph import write_onnx

    graph, names = write_onnx(plan), (each.name for each in plan.inputs)
    return Output([graph], f"Its inputs: {listed(names, 8)}.")


class OnnxRuntime:
    name = "onnxruntime"

    def __init__(self, plan: Plan, graph: bytes) -> None:
        runtime = required("onnxruntime", "Verifying an ONNX export", _REMEDY)
        self._session = runtime.InferenceSession(graph, providers=["CPUExecutionProvider"])
        self._texts = [each.name for each in plan.inputs if each.is_text]

    def run(self, columns: dict[str, Any]) -> tuple[list[Any], Floats]:
        texts = {name: np.array([t or "" for t in columns[name]], object) for name in self._texts}
        first, *figures = self._session.run(None, columns | texts)
        return first.tolist() if figures else [], np.column_stack(figures or [first])


# A file begins with its version and its producer.
WRITER = Writer(_write, {"": ("an ONNX export", rb"\x08.\x12\x09riskbound")}, OnnxRuntime)
