"""HTTP: routes, guards, metrics and the page."""
