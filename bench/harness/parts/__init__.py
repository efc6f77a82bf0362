"""The parts of the benchmark. Each has `run`, which measures, and `tables`, which sets the figures against targets."""

from . import files, kafka, latency, operators, shapes, state

PARTS = {"files": files, "kafka": kafka, "latency": latency, "operators": operators, "shapes": shapes, "state": state}
