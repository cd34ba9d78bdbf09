import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

from riskbound.runtime.errors import DataWarning, InputError
from riskbound.tables.drift import Tally
from riskbound.tables.io.source import open_source
from riskbound.tables.io.svmlight import is_svmlight, parse_svmlight
from riskbound.tables.scoring import read_batch
from riskbound.tables.training import read_training


@given(st.integers(0, 1000), st.sampled_from([0, 1]))
def test_reads_back_what_scikit_learn_writes(seed, base):
    X = sparse.random(12, 7, density=0.3, format="csr", random_state=np.random.default_rng(seed))
    out = io.BytesIO()
    dump_svmlight_file(
        X, np.arange(12), out, zero_based=not base, comment="a", query_id=np.ones(12, int)
    )
    rows = parse_svmlight(out.getvalue().decode(), "file")
    assert rows.labels.to_list() == [str(i) for i in range(12)]
    np.testing.assert_allclose(rows.matrix(base, 7, Tally()).toarray(), X.toarray(), rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("# A comment\n1 qid:1 2:0.5 # Another\r\n-1\n", True),
        ("when,x\n2024-01-01 10:30,5\n", False),
        ("a\tb\n1\t10:30\n2\tx\n", False),
        ("1\n2\n", False),
    ],
)
def test_the_format_is_told_from_a_table(file, text, expected):
    with open_source(file(text)) as source:
        assert is_svmlight(source) == expected


@pytest.mark.parametrize("base", [0, 1])
def test_the_models_base_and_width_keep_columns_in_place(file, base):
    training = read_training(file(f"1 {base}:1\n0 {base + 2}:1\n"), None)
    encoder = training.encoder.fit(training.X)
    X = read_batch(file(f"1 {base + 1}:5\n"), encoder, training.layout).X
    assert X.toarray().tolist() == [[0, 5, 0]]
    with pytest.warns(DataWarning, match=r"index '9' in 1 row \(line 2\)"):
        X = read_batch(file(f"0\n1 9:1 {base}:5\n"), encoder, training.layout).X
    assert X.toarray().tolist() == [[0, 0, 0], [5, 0, 0]]


def test_fractional_labels_are_classes(file):
    training = read_training(file("1.2 1:1\n1.7 2:1\n1.20\n"), None)
    assert sparse.issparse(training.X)
    assert training.y.tolist() == ["1.2", "1.7", "1.2"]


def test_labels_keep_their_spelling(file):
    training = read_training(file("+1 1:1\n-1 2:1\n+1 1:2\n1 1:3\n"), None)
    assert training.y.tolist() == [1, -1, 1, 1]
    assert [training.layout.spell(label) for label in (-1, 1)] == ["-1", "+1"]


def test_queries_are_groups(file):
    training = read_training(file("1 qid:9 1:1\n0 qid:4 1:2\n0 qid:9 1:3\n"), None, group="qid")
    assert training.groups.tolist() == ["9", "4", "9"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1 2:nan", "'2:nan' is not finite"),
        ("1 2:1e999", "not finite"),
        ("1 2:x", "index:number"),
        ("1 2", "index:number"),
        ("1 -2:1", "index:number"),
        ("1 2:1 2:3", "'2:3' repeats an index"),
        ("1,2 2:1", "several labels"),
        ("1 99999999999:1", "index over 33,554,432, the limit"),
        ("nan 2:1", "cannot be a label"),
    ],
)
def test_faults_are_refused_with_the_line(file, line, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read_training(file(f"0 1:1\n\n{line}\n"), None)


@pytest.mark.parametrize("name", ["a9a", "mushrooms", "svmguide1"])
def test_public_files_match_scikit_learn(data, name):
    training = read_training(data / "svmlight" / name, None)
    X_expected, y_expected = load_svmlight_file(data / "svmlight" / name)
    assert (X_expected != training.X).nnz == 0
    np.testing.assert_array_equal(training.y, y_expected)
