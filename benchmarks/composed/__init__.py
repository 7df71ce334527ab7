"""Networks made of `pyrnn.nn`'s parts, and those parts alone, against tuned PyTorch.

`tasks` has the data, `ours` and `pytorch` the same five networks, `training` their race, and `parts` that of each part.
"""
