"""pyrnn's benchmarks. `python -m benchmarks --help` lists those of speed and memory."""
