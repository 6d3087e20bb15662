"""scikit-learn estimators. Each runs embedded, or on the cluster that its parameter `at` names."""

from mixwell.sklearn.batch import NMF, SVM
from mixwell.sklearn.online import Classifier, Regressor

__all__ = ["NMF", "SVM", "Classifier", "Regressor"]
