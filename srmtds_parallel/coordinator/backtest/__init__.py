"""A backtest: a log's rows and labels, replayed in the order in which they became known."""
