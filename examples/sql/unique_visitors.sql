-- How many users viewed anything in each five seconds.
--   INPUT=visits.csv sluiceway run examples/sql/unique_visitors.sql

CREATE TABLE visits (
  userId STRING,
  itemId STRING,
  categoryId STRING,
  behavior STRING,
  secs BIGINT,
  ts AS TO_TIMESTAMP_LTZ(secs, 0),
  WATERMARK FOR ts AS ts - INTERVAL '3' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${INPUT}', 'format' = 'csv');

SELECT
  EXTRACT(EPOCH FROM window_start) * 1000 AS windowStart,
  EXTRACT(EPOCH FROM window_end) * 1000 AS windowEnd,
  COUNT(DISTINCT userId) AS visitors
FROM TABLE(TUMBLE(TABLE visits, DESCRIPTOR(ts), INTERVAL '5' SECONDS))
WHERE behavior = 'pv'
GROUP BY window_start, window_end;
