"""The jobs of `benchmarks.quality`, a file for each field."""
