"""The names of the methods and of the built-in families.

This file imports nothing, so that the command line can offer them without loading a solver.
"""

# Each has a module of that name in `bounds/theorems/`. The title completes "the … bound".
THEOREMS = {
    "vc": "VC",
    "occam": "Occam",
    "compression": "compression",
    "pac-bayes": "PAC-Bayes",
}
METHODS = ("holdout", *THEOREMS, "disagreement", "none")
HOLDING_OUT = ("holdout", "disagreement")
SELECTIONS = ("validation", "bound")
FLEXIBLE = ("holdout", "none")  # These take groups, times and costs.

# By class: its name in --model and in JSON, and in words.
MODELS = {
    "LogisticRegression": ("logistic", "logistic regression"),
    "SVC": ("svm", "SVM"),
    "LinearSVC": ("linear-svm", "linear SVM"),
    "LinearDiscriminantAnalysis": ("lda", "LDA"),
    "QuadraticDiscriminantAnalysis": ("qda", "QDA"),
    "LeastSquaresClassifier": ("least-squares", "least squares"),
    "DeltaRuleClassifier": ("delta-rule", "delta rule"),
    "Scorecard": ("scorecard", "scorecard"),
}
LADDERS = ("auto", "additive")  # Logistic regression on all the bases, or on the first two.
FAMILIES = (*LADDERS, *(family for family, _ in MODELS.values()))
