"""The tasks: what a model's target is."""

CLASSIFICATION, REGRESSION = TASKS = "classification", "regression"
