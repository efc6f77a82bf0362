-- The five most viewed items of the last minute, every three seconds.
--   INPUT=actions.jsonl sluiceway run examples/sql/hot_items.sql

CREATE TABLE actions (
  itemId BIGINT,
  behavior STRING,
  eventTimeAction BIGINT,
  ts AS TO_TIMESTAMP_LTZ(eventTimeAction, 3),
  WATERMARK FOR ts AS ts - INTERVAL '3' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${INPUT}', 'format' = 'json');

CREATE VIEW item_views AS
SELECT window_start, window_end, itemId, COUNT(*) AS aggCount
FROM TABLE(HOP(TABLE actions, DESCRIPTOR(ts), INTERVAL '3' SECONDS, INTERVAL '1' MINUTE))
WHERE behavior = 'pv'
GROUP BY window_start, window_end, itemId;

SELECT itemId, aggCount, EXTRACT(EPOCH FROM window_end) * 1000 AS reportTime
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY aggCount DESC, itemId) AS place
  FROM item_views
)
WHERE place <= 5;
