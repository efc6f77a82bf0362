"""The parts of the benchmark. Each has `run`, which measures, and `tables`, which sets the figures against targets."""

from . import cluster, files, kafka, latency, memory, operators, page, shapes, soak, sql, state

PARTS = {
    "files": files,
    "cluster": cluster,
    "kafka": kafka,
    "latency": latency,
    "memory": memory,
    "operators": operators,
    "page": page,
    "shapes": shapes,
    "soak": soak,
    "sql": sql,
    "state": state,
}
