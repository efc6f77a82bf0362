-- The older form of sliding windows.

CREATE TABLE behavior (
  userId BIGINT,
  itemId BIGINT,
  categoryId INT,
  behavior STRING,
  eventTimeAction BIGINT,
  ts AS TO_TIMESTAMP_LTZ(eventTimeAction, 3),
  WATERMARK FOR ts AS ts - INTERVAL '3' SECOND
) WITH ('connector' = 'filesystem', 'path' = '../data/behavior.jsonl', 'format' = 'json');

SELECT HOP_END(ts, INTERVAL '20' SECOND, INTERVAL '1' MINUTE) AS closed,
  HOP_ROWTIME(ts, INTERVAL '20' SECOND, INTERVAL '1' MINUTE) AS tick, behavior, COUNT(DISTINCT userId) AS users, MIN(itemId) AS low
FROM behavior GROUP BY HOP(ts, INTERVAL '20' SECOND, INTERVAL '1' MINUTE), behavior;
