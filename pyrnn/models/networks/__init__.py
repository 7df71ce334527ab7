"""The models' default networks, written with `pyrnn.nn`, and the wrapper for a user's own."""
