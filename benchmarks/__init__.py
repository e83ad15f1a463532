"""Long statistics and timings. `python -m benchmarks --help` lists them."""
