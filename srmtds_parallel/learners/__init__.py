"""The learners. Each is a package with a `Description`, which loads quickly, and a `Learner`."""
