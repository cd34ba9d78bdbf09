"""Feed mutated input to a parser. Any outcome but a result or an `InputError` is a finding.

    nice python tools/fuzz.py svmlight table model formula --seconds 120

An input for each finding is kept in --out. After a crash or a hang, the culprit is `input` there.
It needs a Unix, for the caps on time and memory.
"""

import argparse
import faulthandler
import gzip
import io
import json
import random
import resource
import time
import traceback
import warnings
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.datasets import load_svmlight_file

import riskbound as rb
from riskbound.cli.predictions import predictions, scorer_for
from riskbound.formats.model_file import _unseal, seal
from riskbound.runtime.errors import InputError
from riskbound.tables.io.source import open_source
from riskbound.tables.training import read_training

SAMPLES = Path(__file__).parents[1] / "tests/formats/samples/format-2"
MOST_BYTES = 3 * 2**30
SLOW_SECONDS = 10  # Of CPU, for one input. Compiling takes less.
HUNG_SECONDS = 120

TOKENS = [
    *(bytes([byte]) for byte in b"\0\t\n\r\x0b\x0c\x1a\x1c \"'#$%()*+,-./019:;=^e|\x85\xa0\xff"),
    *b'"" NA nan inf -inf 1e308 1e999 1e-320 -0 0x1f 1,234 1.234,5 (5) true qid: qid:7 0:1'.split(),
    *b"2147483648 9223372036854775808 31/02/2024 0000-00-00 9999-12-31T24:60:60+99:99".split(),
    *b"sep=; ^a.*$ column_1 grade 2024-01-05T10:00Z 13/1/24".split(),
    *(text.encode() for text in "\ufeff\u2028\u00a0٣²½−€İß１"),
    b"9" * 400,
]
TABLES = [
    'Report of 2024\n\nname;grade;price;day\n"a;b";x;1.234,5;31.01.2024\nc;y;2,5 €;01.02.2024\n'
    "d;x;;13.02.2024\ne;y;(3,0);n/a\nTotal;;7;\n",
    'sep=,\n,grade,note,at\n0,1,"two\nlines",2024-01-05T10:00:00+01:00\n1,0,"a ""b""",\n'
    "2,1,,2024-03-05T11:00:00Z\n3,0,x,2024-04-05 12:00:00.25+00:00\n",
    "# note\nx  y grade\n1 2.5 yes\n3 1e3 no\n4 ? yes\n5 7% no\n",
    "1\t$1,200\tJan 5, 2024\ttrue\r\n0\t$30\t6 Feb 2024\tfalse\r\n1\t-\t03/14/24\ttrue\r\n",
    "@relation r\n@attribute x real\n@attribute grade {a,'b c'}\n@data\n1,a\n?,'b c'\n{0 2}\n",
    "x,born,grade\nScore?,When?,Grade?\n"
    + "<0.5,13/01/66,'A\\'a'\n-999,14/02/01,'aa'\nR$ 2,15/03/45,\"NA\"\n" * 4
    + "Total,,\n\n(12 rows)\n",
]
SPARSE = ["+1 qid:1 1:0.5 3:-2e3 # a\n-1 qid:2 0:1 2:.5\n1 qid:2\n-1 qid:3 7:1 4:2\n", "1:1\n2:3\n"]
FORMULAS = [
    "sold ~ ns(day, 2) + colour * log(size) - 1",
    "grade ~ (size + depth + boxed)^2 + I(size^2 / 3)",
    "I(size > 1) ~ factor(colour) / poly(id, 2) + offset(depth)",
    "sold ~ . - shop - grade",
    "sold ~ C(colour, Treatment('red')) + bs(size, df=4) + np.log(size):`boxed`",
    "sold ~ cut(size, c(0, 1, 5, 1000)) + relevel(colour, ref='red') + scale(depth)",
]
FORMULA_WORDS = """
    ~ + - * : / ^ ** %in% ( ) , = == < & | ! . 0 1 2 -1 0.5 40 1e9 1e999 '' 'red' ` TRUE () [ ]
    size colour day boxed sold I( c( log( exp( poly( ns( bs( cut( factor( offset( cbind( scale(
    ifelse( interaction( pmin( df= knots= degree= levels=
"""
NUMBERS = [0, 1, -1, 2, 3, 64, 10**5, 2**31, 2**63, 10**400, 0.5, -1e308]
DTYPES = ["<f8", "<f4", "<f2", ">f8", "<i8", "<i4", "|u1", "|b1", "<U1", "<U0", "|S8", "|O", "1,("]


def spliced(items: list[Any], spare: list[Any], rng: random.Random) -> list[Any]:
    """With a few runs of items deleted, repeated or replaced by spare ones."""
    for _ in range(rng.choice([1, 1, 2, 3, 8])):
        start = rng.randrange(len(items) + 1)
        run = slice(start, start + rng.choice([0, 0, 1, 1, 3, 20]))
        repeated = items[run] * rng.choice([2, 2, 50])
        items[run] = rng.choice([[], repeated, [rng.choice(spare)], [rng.choice(spare)]])
    return items


def garbled(data: bytes, rng: random.Random) -> bytes:
    return b"".join(spliced([bytes([byte]) for byte in data], TOKENS, rng))


def saved_anyhow(text: str, rng: random.Random) -> bytes:
    data = garbled(text.encode(rng.choice(["utf-8"] * 12 + ["utf-16", "cp1252"])), rng)
    if rng.random() < 0.05:
        data = gzip.compress(data, mtime=0)
        return garbled(data, rng) if rng.random() < 0.5 else data
    return data


def head(name: str) -> str:
    return "".join((SAMPLES / name).read_text("utf-8").splitlines(keepends=True)[:8])


@cache
def rows(sparse: bool = False) -> Any:
    if sparse:
        return load_svmlight_file(SAMPLES / "rows.svm")[0]
    return rb.read_table(SAMPLES / "rows.csv")


@cache
def sample(name: str) -> Any:
    return rb.load(SAMPLES / name)


def score(name: str, path: Path) -> None:
    with open_source(path) as source:
        list(predictions(scorer_for(sample(name), Path(name)), source, [], False, []))


def make_svmlight(rng: random.Random) -> bytes:
    return saved_anyhow(rng.choice([*SPARSE, head("rows.svm")]), rng)


def try_svmlight(path: Path, rng: random.Random) -> None:
    if rng.random() < 0.3:
        return score("svmlight.rbm", path)
    ours = read_training(path, None).X
    try:
        theirs = load_svmlight_file(io.BytesIO(path.read_bytes()))[0]
    except ValueError:
        return None
    if ours.shape == theirs.shape and b"\r" not in path.read_bytes():  # For us it ends a line.
        assert not (ours != theirs).nnz, "scikit-learn reads other values"
    return None


def make_table(rng: random.Random) -> bytes:
    return saved_anyhow(rng.choice([*TABLES, *[head("rows.csv")] * 2]), rng)


def try_table(path: Path, rng: random.Random) -> None:
    if path.read_bytes().startswith(b"id,") and rng.random() < 0.6:
        score(rng.choice(["logistic.rbm", "logit-firth.rbm"]), path)
    elif rng.random() < 0.5:
        rb.read_table(path)
    else:
        training = read_training(path, rng.choice(["grade", "1"]))
        encoded = training.encoder.fit_transform(training.X, training.y)
        assert np.isfinite(encoded.sum()), "the encoding is not finite"


def make_formula(rng: random.Random) -> bytes:
    words = rng.choice(FORMULAS).replace("(", "( ").replace(")", " )").replace(",", " ,").split()
    return " ".join(spliced(words, FORMULA_WORDS.split(), rng)).encode()


def try_formula(path: Path, rng: random.Random) -> None:
    rb.logit(path.read_text("utf-8"), rows()).predict(rows()[:5])


def places(tree: Any) -> Iterator[tuple[Any, Any]]:
    """Every container in a JSON tree, with each of its keys or its first few positions."""
    if isinstance(tree, dict | list):
        for key in tree if isinstance(tree, dict) else range(min(len(tree), 24)):
            yield tree, key
            if key not in ("results_", "certificate_", "_evidence"):  # Most of the file.
                yield from places(tree[key])


def make_model(rng: random.Random) -> bytes:
    """The checksum is made right, so that the damage reaches the decoder and the model."""
    kernels = ["svm", "svmlight", "bases", "subsampled", "compression"]
    files = [*sorted(SAMPLES.glob("*.rbm")), *(SAMPLES / f"{name}.rbm" for name in kernels * 3)]
    raw = rng.choice(files).read_bytes()
    if rng.random() < 0.02:
        return garbled(raw, rng)
    text, _, arrays = zlib.decompress(_unseal(raw, "sample")[1]).partition(b"\n")
    tree, block = json.loads(text), bytearray(arrays)
    spots = list(places(tree))
    in_arrays = [(node, key) for node, key in spots if key in ("dtype", "shape", "at")]
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        node, key = rng.choice(rng.choice([spots, in_arrays]))
        donor, donors_key = rng.choice(spots)
        value, way = node[key], rng.random()
        if way < 0.1:
            node[key] = json.loads(json.dumps(donor[donors_key]))
        elif way < 0.2:
            node[key] = rng.choice([None, True, "", "x", [], {}, *NUMBERS])
        elif way < 0.27 and isinstance(value, dict) and value:
            node[key] = {name: value[name] for name in rng.sample(list(value), len(value) - 1)}
        elif key == "at" and isinstance(value, int) and 0 <= value < len(block):
            start = value + 4 * rng.randrange(12)
            block[start : start + 4] = rng.choice([bytes(4), b"\xff" * 4, rng.randbytes(4)])
        elif key == "shape" and isinstance(value, list) and value and way < 0.9:
            size = rng.choice([0, 1, 2, 3, 9, 200])
            node[key] = [rng.choice([each, each, size]) for each in value][:: rng.choice([1, -1])]
        elif key == "dtype":
            node[key] = rng.choice(DTYPES)
        elif isinstance(value, list):
            node[key] = spliced(list(value), NUMBERS, rng)
        elif isinstance(value, str):
            node[key] = rng.choice(["rbf", "poly", "linear", "precomputed", "SVC", value[1:]])
        else:
            node[key] = rng.choice(NUMBERS)
    text = json.dumps(tree).encode()
    return seal(zlib.compress(text + b"\n" + block, 1))


def try_model(path: Path, rng: random.Random) -> None:
    with warnings.catch_warnings(action="ignore"):  # Changed numbers may well overflow.
        model = rb.load(path)
        is_sparse = b"rows.svm" in zlib.decompress(_unseal(path.read_bytes(), "input")[1])
        X = rows(is_sparse)[:48]
        if isinstance(X, pl.DataFrame):
            X = X.with_columns(X["colour"].clone().scatter(0, "mauve"), X["size"] ** 3)
        for method in ("predict", "predict_proba", "decision_function"):
            if hasattr(model, method):
                getattr(model, method)(X)


TARGETS = {
    "svmlight": (make_svmlight, try_svmlight),
    "table": (make_table, try_table),
    "model": (make_model, try_model),
    "formula": (make_formula, try_formula),
}


def describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    last = [frame for frame in frames if "riskbound" in frame.filename or frame is frames[1]][-1]
    return f"{type(error).__name__} at {Path(last.filename).name}:{last.lineno}"


def fuzz(target: str, seconds: float, seed: int, out: Path) -> int:
    (make, attempt), path = TARGETS[target], out / "input"
    outcomes, end = Counter[str](), time.process_time() + seconds
    while (start := time.process_time()) < end:
        rng = random.Random(f"{seed} {outcomes.total()}")
        path.write_bytes(data := make(rng))
        faulthandler.dump_traceback_later(HUNG_SECONDS, exit=True)
        outcome, detail = "results", ""
        try:
            attempt(path, rng)
        except InputError:
            outcome = "refusals"
        except (Exception, pl.exceptions.PanicException) as error:
            outcome, detail = describe(error), str(error)
        if time.process_time() - start > SLOW_SECONDS:
            outcome = f"slow {outcome}"
        if outcome not in ("results", "refusals", *outcomes):
            (kept := out / f"{target}-{seed}-{outcomes.total()}").write_bytes(data)
            print(f"{kept.name}: {outcome}: {detail[:150]!r}", flush=True)
        outcomes[outcome] += 1
    faulthandler.cancel_dump_traceback_later()
    findings = outcomes.total() - outcomes["results"] - outcomes["refusals"]
    print(
        f"{target}: {outcomes.total():,} inputs, {outcomes['results']:,} results, "
        f"{outcomes['refusals']:,} refusals, {findings:,} findings",
        flush=True,
    )
    return findings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    parser.add_argument("--seconds", type=float, default=120, help="of CPU, for each target")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    faulthandler.enable()
    warnings.simplefilter("error")
    warnings.simplefilter("ignore", UserWarning)  # Ours, about the data or a fit.
    findings = [fuzz(each, options.seconds, options.seed, options.out) for each in options.targets]
    raise SystemExit(any(findings))


if __name__ == "__main__":
    main()
