"""Find out before the work, not after it, that its result cannot or must not be written."""

import os
from pathlib import Path

from riskbound.cli.file_kinds import MODEL, REPORT, Kind
from riskbound.runtime.errors import InputError
from riskbound.runtime.paths import at_home

_NOT_REPORTS = {".pdf", ".doc", ".docx", ".xlsx", ".tex", ".md", ".csv", ".json", ".png"}
_NOT_MODELS = _NOT_REPORTS | {".html", ".txt", ".parquet", ".sql", ".onnx"}


def check_model_and_report(
    model: Path | None, report: Path | None, *inputs: Path, force: bool
) -> None:
    if model and report and at_home(model).resolve() == at_home(report).resolve():
        raise InputError(f"The model and the report cannot both go to {model}.")
    _check_model_file(model, *inputs, force=force)
    check_report(report, *inputs, force=force)


def _check_model_file(output: Path | None, *inputs: Path, force: bool) -> None:
    _check_place(output, *inputs)
    if output and output.suffix.lower() in _NOT_MODELS:
        raise InputError(
            f"-o saves the model, which is not a {output.suffix} file: name it {output.stem}.rbm. "
            "To keep what is printed, use > FILE. For a page, use --report; for SQL or ONNX, "
            "`riskbound export`."
        )
    _check_content(output, MODEL, force)


def check_report(report: Path | None, *inputs: Path, force: bool) -> None:
    _check_place(report, *inputs)
    if report and report.suffix.lower() in _NOT_REPORTS:
        raise InputError(
            f"The report is an HTML page: name it {report.stem}.html. For a PDF, print that page "
            "from a browser."
        )
    _check_content(report, REPORT, force)


def check_destination(output: Path | None, kind: Kind, *inputs: Path, force: bool) -> None:
    _check_place(output, *inputs)
    _check_content(output, kind, force)


def _check_content(output: Path | None, kind: Kind, force: bool) -> None:
    """An empty file, such as `mktemp` leaves, has nothing to lose."""
    if output is None or force or not (path := at_home(output)).is_file():
        return
    if path.stat().st_size and not (os.access(path, os.R_OK) and kind.describes(path)):
        raise InputError(
            f"{output} exists, and is not {kind.name}. Give another name, or --force to replace it."
        )


def _check_place(output: Path | None, *inputs: Path) -> None:
    if output is None:
        return
    path = at_home(output)
    if path.is_dir():
        raise InputError(f"{output} is a folder. Give the name of a file.")
    present = (each for each in map(at_home, inputs) if each.exists())
    if path.is_file() and any(map(path.samefile, present)):
        raise InputError(f"{output} is an input, and would be overwritten. Give another name.")
    folder = path.resolve().parent
    is_device = path.exists() and not path.is_file()
    if not is_device and not folder.is_dir():
        raise InputError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    needed = [path] * path.exists() + [folder] * (not is_device)
    if not all(os.access(each, os.W_OK) for each in needed):
        raise InputError(f"Cannot write {output}: it is read-only. Give another place.")
