"""Each workload's name, its data and its race."""

from functools import partial

from benchmarks import datasets, kernel_races, linear_races, races

# A peer is left out where it has no such model, or would need a Hessian too large to hold.
# The likeliest winner goes first, so that the others can be stopped early.
BINARY = ("glum", "newton-cholesky", "intelex", "lbfgs", "newton-cg", "liblinear")
SPARSE = (*BINARY, "cyanure")
WIDE = ("liblinear", "cyanure", "newton-cg", "lbfgs", "intelex")
MANY_CLASSES = ("intelex", "newton-cg", "lbfgs", "newton-cholesky")
EMBEDDED = ("newton-cg", "lbfgs", "intelex")
LIBSVM_FIRST = ("scikit-learn", "intelex")

LETTERS = partial(datasets.some_rows, datasets.letter_2, 10_000)
NOISY = partial(datasets.noisy, 10_000)
PIXELS = partial(datasets.fashion_2, 6_000)
TALL = partial(datasets.tall, 200_000)
LESS_TALL = partial(datasets.tall, 50_000)

SPARSE_RIDGE = partial(linear_races.ridge, solvers=("sparse_cg", "lsqr"))
RIDGE_CLASSIFIER = partial(linear_races.ridge, name="RidgeClassifier")
CLASSIFIER_CV = partial(linear_races.ridge_cv, name="RidgeClassifierCV")
THIRTEEN_ALPHAS = [10 ** (power / 2) for power in range(-6, 7)]
SQUARED_SVR = partial(linear_races.linear_svr, loss=linear_races.SQUARED, epsilon=0.1)

FRIEDMAN = partial(datasets.friedman, 10_000)
LIMITS = partial(datasets.some_rows, datasets.credit_limits, 10_000)
SVR, NU_SVR, NU_SVC = (partial(kernel_races.machine, name=n) for n in ("SVR", "NuSVR", "NuSVC"))
ONE_CLASS = partial(kernel_races.machine, name="OneClassSVM", peers=("scikit-learn",))


def _5000(load):
    return partial(datasets.some_rows, load, 5_000)


WORKLOADS = {
    "svm/spam": (datasets.spam, partial(races.svm, C=10, peers=LIBSVM_FIRST)),
    "svm/letter-2": (datasets.letter_2, partial(races.svm, C=10)),
    "svm/letter-26": (datasets.letter_26, partial(races.svm, C=10, peers=LIBSVM_FIRST)),
    "svm/shuttle-2": (datasets.shuttle_2, partial(races.svm, C=10, peers=LIBSVM_FIRST)),
    "svm/noisy": (datasets.noisy, partial(races.svm, C=1)),
    "svm/a9a": (datasets.a9a, partial(races.svm, C=1, gamma=0.05)),
    "svm/fashion-2": (partial(datasets.fashion_2, 20_000), partial(races.svm, C=10)),
    "svm/fashion-10": (datasets.fashion_10, partial(races.svm, C=10)),
    "logistic/a9a": (datasets.a9a, partial(races.logistic, C=1, peers=SPARSE)),
    "logistic/letter-26": (datasets.letter_26, partial(races.logistic, C=1, peers=MANY_CLASSES)),
    "logistic/news-2": (datasets.news_2, partial(races.logistic, C=10, peers=WIDE)),
    "logistic/tall": (datasets.tall, partial(races.logistic, C=1, peers=BINARY)),
    "logistic/fashion-2": (
        partial(datasets.fashion_2, 60_000),
        partial(races.logistic, C=1, peers=BINARY),
    ),
    "logistic/fashion-10": (
        datasets.fashion_10,
        partial(races.logistic, C=0.1, peers=("newton-cg", "intelex", "lbfgs")),
    ),
    "embeddings/logistic": (datasets.banking, partial(races.logistic, C=10, peers=EMBEDDED)),
    "embeddings/logistic-standardised": (
        partial(datasets.standardised, datasets.banking),
        partial(races.logistic, C=1, peers=EMBEDDED),
    ),
    "embeddings/logistic-8-rows": (
        partial(datasets.banking, 8),
        partial(races.logistic, C=100, peers=EMBEDDED),
    ),
    "embeddings/svm-77": (datasets.banking, partial(races.svm, C=10, peers=LIBSVM_FIRST)),
    "embeddings/svm-2": (datasets.banking_2, partial(races.svm, C=10)),
    "lasso/news-2": (
        datasets.news_2,
        partial(races.logistic, C=10, peers=("liblinear",), l1_ratio=1.0),
    ),
    "standard-errors/tall": (datasets.tall, races.standard_errors),
    "linear-svm/a9a-squared": (datasets.a9a, partial(races.linear_svm, C=1, loss="squared_hinge")),
    "linear-svm/a9a-hinge": (datasets.a9a, partial(races.linear_svm, C=1, loss="hinge")),
    "linear-svm/news-2-squared": (
        datasets.news_2,
        partial(races.linear_svm, C=1, loss="squared_hinge"),
    ),
    "linear-svm/news-2-hinge": (datasets.news_2, partial(races.linear_svm, C=1, loss="hinge")),
    "ridge/wine": (datasets.wine, linear_races.ridge),
    "ridge/tall": (partial(datasets.measured, TALL), linear_races.ridge),
    "ridge/a9a": (partial(datasets.measured, datasets.a9a), SPARSE_RIDGE),
    "ridge/news-2": (datasets.news_2, SPARSE_RIDGE),
    "ridge/letter-26": (datasets.letter_26, RIDGE_CLASSIFIER),
    "ridge/fashion-10": (datasets.fashion_10, RIDGE_CLASSIFIER),
    "ridge-cv/wine": (datasets.wine, linear_races.ridge_cv),
    "ridge-cv/tall": (partial(datasets.measured, TALL), linear_races.ridge_cv),
    "ridge-cv/a9a": (partial(datasets.measured, datasets.a9a), linear_races.ridge_cv),
    "ridge-cv/few-rows": (datasets.few_rows, CLASSIFIER_CV),
    "ridge-cv/embeddings": (datasets.banking, partial(CLASSIFIER_CV, alphas=THIRTEEN_ALPHAS)),
    "linear-svr/wine": (datasets.wine, linear_races.linear_svr),
    "linear-svr/spam": (partial(datasets.measured, datasets.spam), linear_races.linear_svr),
    "linear-svr/a9a": (partial(datasets.measured, datasets.a9a), linear_races.linear_svr),
    "linear-svr/news-2": (datasets.news_2, linear_races.linear_svr),
    "linear-svr/a9a-squared": (partial(datasets.measured, datasets.a9a), SQUARED_SVR),
    "linear-svr/tall-squared": (partial(datasets.measured, LESS_TALL), SQUARED_SVR),
    "tuned-logistic/spam": (datasets.spam, linear_races.logistic_cv),
    "tuned-logistic/a9a": (datasets.a9a, linear_races.logistic_cv),
    "tuned-logistic/tall": (LESS_TALL, linear_races.logistic_cv),
    "tuned-logistic/letter-26": (
        partial(datasets.some_rows, datasets.letter_26, 5_000),
        partial(linear_races.logistic_cv, solvers=("newton-cg", "lbfgs")),
    ),
    "machines/svr-wine": (datasets.wine, partial(SVR, peers=LIBSVM_FIRST)),
    "machines/svr-friedman": (FRIEDMAN, SVR),
    "machines/svr-limits": (LIMITS, SVR),
    "machines/svr-embeddings": (partial(datasets.measured, _5000(datasets.banking)), SVR),
    "machines/nu-svr-friedman": (FRIEDMAN, NU_SVR),
    "machines/nu-svr-limits": (LIMITS, NU_SVR),
    "machines/nu-svc-letter-2": (LETTERS, partial(NU_SVC, nu=0.2)),
    "machines/nu-svc-letter-26": (
        _5000(datasets.letter_26),
        partial(NU_SVC, nu=0.2, peers=LIBSVM_FIRST),
    ),
    "machines/nu-svc-noisy": (NOISY, NU_SVC),
    "machines/one-class-shuttle": (datasets.shuttle_2, partial(ONE_CLASS, nu=0.05)),
    "machines/one-class-noisy": (NOISY, ONE_CLASS),
    "machines/one-class-embeddings": (_5000(datasets.banking), partial(ONE_CLASS, nu=0.1)),
    "grid-search/letter-2": (_5000(datasets.letter_2), kernel_races.search),
    "grid-search/letter-26": (_5000(datasets.letter_26), kernel_races.search),
    "grid-search/noisy-pipeline": (
        partial(datasets.noisy, 5_000),
        partial(kernel_races.search, scaled=True),
    ),
    "grid-search/embeddings": (_5000(datasets.banking_2), kernel_races.search),
    "grid-search/svr-friedman": (
        partial(datasets.friedman, 5_000),
        partial(kernel_races.search, name="SVR", C_values=(0.1, 0.3, 1, 3, 10)),
    ),
    "lda/fashion-10": (partial(datasets.fashion_10, 60_000), races.lda),
    "predict/letter-2": (datasets.letter_2, partial(races.prediction, C=10)),
    "predict/noisy": (datasets.noisy, partial(races.prediction, C=1)),
    "predict/fashion-2": (partial(datasets.fashion_2, 20_000), partial(races.prediction, C=10)),
    "more-svm/C=0.01": (LETTERS, partial(races.svm, C=0.01)),
    "more-svm/C=100": (LETTERS, partial(races.svm, C=100)),
    "more-svm/C=10000": (LETTERS, partial(races.svm, C=10_000)),
    "more-svm/C=10000-noisy": (NOISY, partial(races.svm, C=10_000)),
    "more-svm/C=10000-spam": (datasets.spam, partial(races.svm, C=10_000)),
    "more-svm/gamma=0.0001": (LETTERS, partial(races.svm, C=10, gamma=1e-4)),
    "more-svm/gamma=10": (LETTERS, partial(races.svm, C=10, gamma=10.0)),
    "more-svm/polynomial": (LETTERS, partial(races.svm, C=1, kernel="poly", degree=3, coef0=1.0)),
    "more-svm/sparse-text": (
        partial(datasets.some_rows, datasets.news_2, 5_000),
        partial(races.svm, C=10),
    ),
    "more-svm/standardised-pixels": (
        partial(datasets.standardised, PIXELS),
        partial(races.svm, C=10),
    ),
    "more-svm/1%-positive": (
        partial(datasets.rare_positives, partial(datasets.noisy, 60_000)),
        partial(races.svm, C=1),
    ),
    "more-svm/float32": (partial(datasets.converted, NOISY, dtype="f"), partial(races.svm, C=1)),
    "more-svm/fortran": (partial(datasets.converted, NOISY, order="F"), partial(races.svm, C=1)),
    "more-svm/probability": (LETTERS, partial(races.svm, C=10, probability=True)),
    "more-logistic/C=0.01": (datasets.a9a, partial(races.logistic, C=0.01, peers=SPARSE)),
    "more-logistic/C=10000": (datasets.a9a, partial(races.logistic, C=10_000, peers=SPARSE)),
    "more-logistic/C=10000-text": (datasets.news_2, partial(races.logistic, C=10_000, peers=WIDE)),
    "more-logistic/word-counts": (
        partial(datasets.some_rows, datasets.news_counts, 6_000),
        partial(races.logistic, C=1, peers=WIDE),
    ),
    "more-logistic/few-rows": (
        datasets.few_rows,
        partial(races.logistic, C=1, peers=("lbfgs", "newton-cg", "intelex")),
    ),
    "more-logistic/1%-positive": (
        partial(datasets.rare_positives, TALL),
        partial(races.logistic, C=1, peers=BINARY),
    ),
    "more-logistic/float32": (
        partial(datasets.converted, TALL, dtype="f"),
        partial(races.logistic, C=1, peers=BINARY),
    ),
    "more-logistic/fortran": (
        partial(datasets.converted, TALL, order="F"),
        partial(races.logistic, C=1, peers=BINARY),
    ),
}
