"""`serve`: a model that answers over HTTP and keeps learning. docs/architecture.md has its map."""
