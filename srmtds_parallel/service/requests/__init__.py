"""From a request's body to rows that the model can take."""
