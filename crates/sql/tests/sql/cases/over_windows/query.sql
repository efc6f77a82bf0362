-- A running total of window results, with no partition.

CREATE TABLE behavior (
  userId BIGINT,
  itemId BIGINT,
  categoryId INT,
  behavior STRING,
  eventTimeAction BIGINT,
  ts AS TO_TIMESTAMP_LTZ(eventTimeAction, 3),
  WATERMARK FOR ts AS ts - INTERVAL '3' SECOND
) WITH ('connector' = 'filesystem', 'path' = '../data/behavior.jsonl', 'format' = 'json');

SELECT tick, n, SUM(n) OVER (ORDER BY tick) AS so_far,
  LAG(n) OVER (ORDER BY tick) AS earlier, FIRST_VALUE(n) OVER (ORDER BY tick) AS opening
FROM (
  SELECT window_time AS tick, COUNT(*) AS n
  FROM TABLE(TUMBLE(TABLE behavior, DESCRIPTOR(ts), INTERVAL '10' SECONDS)) GROUP BY window_start, window_end, window_time
);
