"""`riskbound demo`."""

import sys

from riskbound.cli.output import say
from riskbound.runtime.progress import progress_bar
from riskbound.tables.layout import Layout


def demo() -> None:
    """Run `fit` on the breast cancer data that scikit-learn ships. Nothing is written."""
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    from riskbound.certification.classifier import CertifiedClassifier
    from riskbound.cli.summary import Model

    data = load_breast_cancer()
    X = pl.DataFrame(data.data, schema=data.feature_names.tolist(), orient="row")
    say("Is a tumour benign or malignant? The Wisconsin breast cancer data (UCI).")
    say()
    with progress_bar("Trying candidates", shown=sys.stderr.isatty()):
        model = CertifiedClassifier().fit(X, data.target_names[data.target])
    model._layout = Layout("diagnosis")
    Model(model).describe()
    say()
    say("Now on a file of your own:")
    say("  riskbound fit data.csv --target COLUMN -o model.rbm")
    say("  riskbound predict model.rbm new.csv")
