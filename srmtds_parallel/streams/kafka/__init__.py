"""Kafka topics, as input and as output. Importing this or `address` loads nothing heavy."""
