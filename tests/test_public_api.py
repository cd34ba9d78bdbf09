"""What the manual shows is kept for good. `public_api.txt` lists it, one name a line.

The API reference shows each exported name with its signature, and the members that have a
docstring. Any other member, flag or JSON field is public only if the manual names it in code.

A line may be added, but never changed or removed. `python tests/test_public_api.py` writes the
list again, and its diff is what a review must agree to.
"""

import inspect
import io
import json
import re
import shlex
import warnings
from contextlib import chdir, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, get_args, get_origin

from formats.sample import COMMANDS, table
from problems import blobs
from sklearn.base import BaseEstimator

import riskbound as rb
from riskbound import cli
from riskbound.cli import app
from riskbound.models.drop_in import NotInherited

LIST = Path(__file__).with_name("public_api.txt")
ROOT = Path(__file__).parents[1]
MODULES = ["riskbound", "riskbound.basis", "riskbound.plot", "riskbound.theory"]
# Settings under which an estimator has the most attributes.
FULLEST = {
    "DeltaRuleClassifier": {"loss": "cross_entropy"},
    "CertifiedClassifier": {"family": "logistic"},
    "LinearDiscriminantAnalysis": {"store_covariance": True},
    "GridSearchCV": {"estimator": rb.SVC(), "param_grid": {"C": [1]}},
    "RandomizedSearchCV": {"estimator": rb.SVC(), "param_distributions": {"C": [1]}, "n_iter": 1},
    "LinearSVC": {"loss": "hinge"},
    "QuadraticDiscriminantAnalysis": {"store_covariance": True},
}
# JSON objects whose keys come from the user's data or model.
FREE_KEYS = {"parameters", "dropped", "references", "separation"}
FREE_KEYS |= {"class_bounds", "class_errors", "class_rows"}


def words_in_code():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    prose = "".join(page.read_text("utf-8") for page in pages if page.name != "architecture.md")
    code = re.findall(r"(?s)```.*?```|`[^`]+`|members: \[.*?\]", prose)
    code += [script.read_text("utf-8") for script in (ROOT / "examples").glob("*.py")]
    return set(re.findall(r"\w+|(?<![\w-])--?[a-z][\w-]*", " ".join(code)))


IN_MANUAL = words_in_code()


def is_shown(kind, member):
    own = inspect.getattr_static(kind, member, None)
    has_entry = (inspect.isfunction(own) or isinstance(own, property)) and own.__doc__
    return member in IN_MANUAL or has_entry or re.search(rf"\b{member}\b", kind.__doc__ or "")


def parameters(name, function):
    """The position of an argument is public only if it can be given by position."""
    found = inspect.signature(function).parameters.values()
    yield f"{name}()"
    for position, each in enumerate(each for each in found if each.name != "self"):
        place = "*" if each.kind is each.KEYWORD_ONLY else position
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        shown = getattr(each.default, "__name__", repr(each.default))
        yield f"{name}({place}: {stars}{each.name}{f'={shown}' * (each.default is not each.empty)})"


def members(name, instance):
    """Those that riskbound defines. What scikit-learn's base classes add is theirs to change."""
    ours = (kind for kind in type(instance).__mro__ if kind.__module__.startswith("riskbound."))
    for member in {*vars(instance), *(key for kind in ours for key in vars(kind))}:
        if member.startswith("_") or (member.startswith("set_") and member.endswith("_request")):
            continue
        if isinstance(instance, BaseEstimator) and member in instance.get_params(deep=False):
            continue
        if isinstance(inspect.getattr_static(instance, member), NotInherited):
            continue
        if not is_shown(type(instance), member):
            continue
        if inspect.isfunction(method := getattr(type(instance), member, None)):
            yield from parameters(f"{name}.{member}", method)
        else:
            yield f"{name}.{member}"


def exported_names():
    X, y = blobs(120, 2)
    for module in map(import_module, MODULES):
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            if isinstance(value, type) and issubclass(value, Exception):
                yield f"{name} is a {value.__base__.__name__}"
            elif value is rb.Certificate:  # Users read one, and never make one.
                yield name
            else:
                yield from parameters(name, value)
            if isinstance(value, type) and issubclass(value, BaseEstimator):
                rows = [f"row {each}" for each in range(len(y))] if short == "TextBasis" else X
                yield from members(name, value(**FULLEST.get(short, {})).fit(rows, y))


def returned_objects():
    rows = table(0, 120)
    fit = rb.logit("sold ~ size + colour", rows)
    exported = rb.export(fit, "fit.sql", "sql", verify=rows)
    model = rb.CertifiedClassifier(family="logistic", cost={"fn": 2, "fp": 1}).fit(*blobs(120, 2))
    objects = {
        "riskbound.Certificate": model.certificate_,
        "riskbound.Monitor": (monitor := rb.Monitor(model)),
        "riskbound.Monitor.status": monitor.status,
        "logit()": fit,
        "logit().separation": fit.separation,
        "logit().summary()": fit.summary(),
        "export()": exported,
        "export().verification": exported.verification,
        "shatters()": rb.theory.shatters([0, 1, 2]),
    }
    for name, each in objects.items():
        yield from members(name, each)
    yield from (f"CertifiedClassifier.results_[].{key}" for key in model.results_[0])
    tables = {"predict_interval": fit.predict_interval(rows), "validate": fit.validate(2)}
    tables |= {"contrast": fit.contrast({"size": 1}), "compare": fit.compare(". ~ 1")}
    for name in (
        *("summary", "odds_ratios", "lr_tests", "marginal_effects"),
        *("influence", "vif", "goodness_of_fit"),
    ):
        tables[name] = getattr(fit, name)()
    for name, each in tables.items():
        yield from (f"logit().{name}()[{column!r}]" for column in each.columns)


def flags():
    for command in app.COMMANDS:
        name = f"riskbound {command.__name__}"
        yield name
        parser, defaults = app.app[command.__name__], app.app.default_parameter
        for argument in parser.assemble_argument_collection(default_parameter=defaults):
            if argument.children:
                continue
            if argument.index is not None:
                yield f"{name} {argument.index}: {argument.field_info.name}"
                continue
            default = argument.field_info.default
            shown = "required" if argument.required else repr(default)
            yield from (f"{name} {flag} ({shown})" for flag in argument.names if flag in IN_MANUAL)
            yield from (f"{name} {argument.name} {choice}" for choice in choices(argument.hint))


def choices(hint):
    if get_origin(hint) is Literal:
        return get_args(hint)
    return [choice for part in get_args(hint) for choice in choices(part)]


def keys(value, path):
    if isinstance(value, list):
        yield from (key for item in value for key in keys(item, f"{path}[]"))
    elif isinstance(value, dict):
        for key in value.keys() & IN_MANUAL:
            yield f"{path}.{key}"
            yield from () if key in FREE_KEYS else keys(value[key], f"{path}.{key}")


def json_fields():
    table(0, 120).write_csv("rows.csv")
    table(1, 300).write_csv("new.csv")
    commands = [
        *(COMMANDS[name] for name in ("vc", "occam", "compression", "pac-bayes", "disagreement")),
        f"{COMMANDS['costs']} -o costs.rbm",
        f"{COMMANDS['uncertified']} -o plain.rbm",
        "evaluate plain.rbm new.csv",
        "evaluate costs.rbm new.csv",
        "monitor costs.rbm new.csv --state costs.state",
        "show costs.rbm",
        f"{COMMANDS['logit-multinomial']} --intervals wald --effects",
        "logit rows.csv 'sold ~ size' --contrast size=2 --compare 'sold ~ 1' --checks",
        "logit rows.csv 'sold ~ size' --validate",
    ]
    for words in map(shlex.split, commands):
        with redirect_stdout(printed := io.StringIO()), suppress(SystemExit):
            cli.main([*words, "--json"])
        yield from keys(json.loads(printed.getvalue()), f"riskbound {words[0]} --json ")


def surface():
    with TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        return {*exported_names(), *returned_objects(), *flags(), *json_fields()}


def test_the_public_surface_is_the_one_listed():
    listed, found = set(LIST.read_text(encoding="utf-8").splitlines()), surface()
    assert sorted(listed - found) == [], "These are gone or changed, which breaks users' programs."
    assert sorted(found - listed) == [], "The manual now shows these. Add them to the list."


if __name__ == "__main__":
    LIST.write_text("".join(f"{line}\n" for line in sorted(surface())), encoding="utf-8")
