import pytest

from riskbound import load, read_table


@pytest.fixture
def model(tmp_path):
    return tmp_path / "model.rbm"


def test_spam(run, data, model):
    spam = data / "tables/spam.csv"
    report = run("fit", spam, "--target", "type", "-o", model, "--json").json
    assert report["certificate"]["bound"] <= 0.105
    predicted = run("predict", model, spam).csv["prediction"].to_list()
    assert predicted == load(model).predict(read_table(spam)).tolist()
    assert run("evaluate", model, spam, "--json").json["bound"] is None


@pytest.mark.parametrize(
    ("training", "test", "options"),
    [
        ("svmlight/a9a", "svmlight/a9a.t", []),
        ("tables/adult.data", "tables/adult.test", ["--target", 15]),
    ],
)
def test_census(run, data, model, training, test, options):
    run("fit", data / training, *options, "--model", "logistic", "-o", model)
    report = run("evaluate", model, data / test, "--json").json
    assert report["rows"] == 16_281
    assert report["error"] < 0.155
    assert 0.13 < report["error"] < report["bound"] < 0.16  # Published logistic fits err on 15%.
    assert run("evaluate", model, data / training, "--json").json["bound"] is None


def test_titanic(run, data, model):
    train, test = data / "tables/titanic_train.csv", data / "tables/titanic_test.csv"
    report = run("fit", train, "--target", "Survived", "-o", model, "--json").json
    assert list(report["dropped"]) == ["PassengerId", "Name", "Ticket"]
    outcome = run("predict", model, test, "--keep", "PassengerId")
    assert (outcome.csv.height, outcome.csv[0, "PassengerId"]) == (418, "892")
    assert "'Fare' had no gaps" in outcome.err


def test_a_rare_class_is_not_passed_off_as_learnt(run, data):
    outcome = run(
        "fit", data / "tables/ticdata.csv.gz", "--target", "CARAVAN", "--model", "logistic"
    )
    assert "the tenth of the rows that the model rates highest" in outcome.out.splitlines()[1]
    assert "not shown to beat guessing, but the model ranks the rows well" in outcome.out
    assert "--cost" in outcome.out


@pytest.mark.parametrize(
    ("name", "target", "rows", "notice"),
    [
        ("Telco-Customer-Churn.csv", "Churn", 7043, "identifier column: 'customerID'"),
        ("bank-additional.csv", "y", 4119, ""),
        ("birthwt.csv", "low", 189, "'bwt' gives the target away"),
        ("breast_cancer.csv", "Class", 699, "'Id' repeats"),
        ("ionosphere.csv", "Class", 351, "constant column: 'V2'"),
        ("winequality-red.csv", "quality", 1599, ""),
    ],
)
def test_tables_fit_as_they_are(run, data, name, target, rows, notice):
    path = data / "tables" / name
    outcome = run("fit", path, "--target", target, "--model", "logistic", "--json")
    assert outcome.json["rows"] == rows
    assert notice in outcome.err
