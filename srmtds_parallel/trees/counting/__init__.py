"""Trees whose nodes count rows, and predict by majority or by Naive Bayes."""
