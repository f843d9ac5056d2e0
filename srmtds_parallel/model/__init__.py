"""Members, combiner and schema as one thing that learns, predicts and can be stored."""
