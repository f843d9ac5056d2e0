"""Predicting a class. A prediction is a probability for each class that has been learned."""
