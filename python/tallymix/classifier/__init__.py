"""Learning profiles from labelled samples."""

from tallymix.classifier.estimator import ProfileClassifier

__all__ = ["ProfileClassifier"]
