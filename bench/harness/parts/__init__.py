"""The parts of the benchmark. Each has `run`, which measures, and `tables`, which sets the figures against targets."""
