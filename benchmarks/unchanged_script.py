"""A script that knows nothing of riskbound. Time it with and without `-m riskbound.accel`."""

from imblearn.over_sampling import SVMSMOTE
from imblearn.pipeline import make_pipeline
from sklearn.datasets import make_classification
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

X, y = make_classification(20_000, weights=[0.9], flip_y=0.05, random_state=0)
model = make_pipeline(SVMSMOTE(random_state=0), SVC())  # SVMSMOTE builds an SVC of its own.
print(cross_val_score(model, X, y, cv=3, scoring="balanced_accuracy").round(3))
