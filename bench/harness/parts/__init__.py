"""The parts of the benchmark. Each has `run`, which measures, and `tables`, which sets the figures against targets."""

from . import cluster, files, kafka, latency, memory, operators, shapes, sql, state

PARTS = {
    "files": files,
    "cluster": cluster,
    "kafka": kafka,
    "latency": latency,
    "memory": memory,
    "operators": operators,
    "shapes": shapes,
    "sql": sql,
    "state": state,
}
