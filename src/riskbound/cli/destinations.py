"""Find out before the work, not after it, that its result cannot or must not be written."""

import os
from pathlib import Path

from riskbound.cli.file_kinds import MODEL, REPORT, Kind
from riskbound.runtime.errors import InputError
from riskbound.runtime.paths import at_home


def check_model_and_report(
    model: Path | None, report: Path | None, *inputs: Path, force: bool
) -> None:
    if model and report and target_of(model) == target_of(report):
        raise InputError(f"The model and the report cannot both go to {model}.")
    check_destination(model, MODEL, *inputs, force=force)
    check_destination(report, REPORT, *inputs, force=force)


def check_destination(output: Path | None, kind: Kind, *inputs: Path, force: bool) -> None:
    if output is None:
        return
    check_place(output, *inputs)
    if output.suffix.lower() in kind.wrong_suffixes:
        raise InputError(kind.renaming.format(output))
    # An empty file, such as `mktemp` leaves, has nothing to lose.
    is_at_risk = not force and (path := at_home(output)).is_file() and path.stat().st_size
    if is_at_risk and not (os.access(path, os.R_OK) and kind.describes(path)):
        raise InputError(
            f"{output} exists, and is not {kind.name}. Give another name, or --force to replace it."
        )


def target_of(output: Path) -> Path:
    if (target := Path(os.path.realpath(at_home(output)))).is_symlink():
        raise InputError(f"Cannot write {output}: its symbolic links go round in a loop.")
    return target


def check_place(output: Path, *inputs: Path) -> None:
    path = at_home(output)
    if path.is_dir():
        raise InputError(f"{output} is a folder. Give the name of a file.")
    present = (each for each in map(at_home, inputs) if each.exists())
    if path.is_file() and any(map(path.samefile, present)):
        raise InputError(f"{output} is an input, and would be overwritten. Give another name.")
    folder = target_of(output).parent
    is_device = path.exists() and not path.is_file()
    if not is_device and not folder.is_dir():
        raise InputError(f"Cannot write {output}: the folder {output.parent} does not exist.")
    needed = [path] * path.exists() + [folder] * (not is_device)
    if not all(os.access(each, os.W_OK) for each in needed):
        raise InputError(f"Cannot write {output}: it is read-only. Give another place.")
