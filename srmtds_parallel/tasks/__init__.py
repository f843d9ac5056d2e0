"""The tasks. Each is a package with one `base.Task`, which `registry` finds by its name."""
