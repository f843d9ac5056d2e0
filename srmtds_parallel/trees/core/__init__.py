"""What every tree has: storage, routing, cut points, random numbers and validation."""
