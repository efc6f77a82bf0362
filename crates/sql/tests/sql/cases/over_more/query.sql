-- Rows of one time in a range, with functions that keep values.

CREATE TABLE visits (
  userId STRING,
  itemId STRING,
  categoryId STRING,
  behavior STRING,
  secs BIGINT,
  ts AS TO_TIMESTAMP(FROM_UNIXTIME(secs)),
  WATERMARK FOR ts AS ts - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = '../data/visits.csv', 'format' = 'csv');

SELECT userId, secs, COUNT(*) OVER w AS n,
  COUNT(DISTINCT behavior) OVER w AS kinds, MAX(itemId) OVER w AS top
FROM visits
WHERE MOD(secs, 10) < 2
WINDOW w AS (PARTITION BY categoryId ORDER BY ts RANGE INTERVAL '10' SECOND PRECEDING);
