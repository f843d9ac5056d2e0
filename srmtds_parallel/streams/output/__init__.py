"""Tables that we write."""
