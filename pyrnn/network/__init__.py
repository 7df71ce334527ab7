"""The parts of a model's network, each with its forward beside its backward, and the ways they are wired."""
