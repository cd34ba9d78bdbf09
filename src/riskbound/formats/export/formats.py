"""The formats that a model can be exported in. Light enough for `--help`."""

# Each module has a `WRITER`.
FORMATS = {
    "onnx": "riskbound.formats.export.onnx",
    "sql": "riskbound.formats.export.sql",
    "libsvm": "riskbound.formats.export.libsvm",
}
