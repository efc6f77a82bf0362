-- An alarm for each value of a reading that is beyond its limits.
--   INPUT=readings.jsonl sluiceway run examples/sql/iot_alarms.sql
--
-- The limits are fixed. A join with a stream of rules would keep every reading, and judge the old ones again.

CREATE TABLE readings (
  deviceId BIGINT,
  `timestamp` BIGINT,
  data MAP<STRING, DOUBLE>
) WITH ('connector' = 'filesystem', 'path' = '${INPUT}', 'format' = 'json');

SELECT deviceId, `timestamp`, alarmVar, alarmValue
FROM readings CROSS JOIN UNNEST(data) AS v (alarmVar, alarmValue)
WHERE alarmVar = 'var2' AND alarmValue > 0.9 OR alarmVar = 'var1' AND alarmValue < 0.1;
