"""One run: feed the stream to the trees, evaluate them, and gather the report."""
