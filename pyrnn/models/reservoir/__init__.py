"""A bank of fixed filters with a ridge head: its networks, its fitting, and the choice of where to use it."""
