"""Trees whose nodes count rows, and answer by majority or by Naive Bayes."""
