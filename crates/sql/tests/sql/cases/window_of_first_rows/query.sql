-- Sessions over the first row of each key.

CREATE TABLE behavior (
  userId BIGINT,
  itemId BIGINT,
  categoryId INT,
  behavior STRING,
  eventTimeAction BIGINT,
  ts AS TO_TIMESTAMP_LTZ(eventTimeAction, 3),
  WATERMARK FOR ts AS ts - INTERVAL '3' SECOND
) WITH ('connector' = 'filesystem', 'path' = '../data/behavior.jsonl', 'format' = 'json');

CREATE VIEW firsts AS
SELECT * FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY userId, itemId ORDER BY ts) AS rn FROM behavior) WHERE rn <= 1;

SELECT window_start, window_end, window_time, COUNT(*) AS n, COUNT(DISTINCT itemId) AS items
FROM TABLE(SESSION(TABLE firsts PARTITION BY userId, DESCRIPTOR(ts), INTERVAL '4' SECONDS))
GROUP BY window_start, window_end, window_time, userId;
