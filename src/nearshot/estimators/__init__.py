"""The scikit-learn estimators: validation, labels, encoders and calibration round a learner."""
