-- More of the functions of time, in a zone with daylight saving.

SET 'table.local-time-zone' = 'Europe/Berlin';

CREATE TABLE moments (
  id INT,
  ts TIMESTAMP(3),
  other TIMESTAMP(3),
  secs BIGINT,
  txt STRING
) WITH ('connector' = 'filesystem', 'path' = '../data/moments.jsonl', 'format' = 'json');

SELECT id, CEIL(ts TO DAY) AS a, FLOOR(ts TO MONTH) AS b,
  FLOOR(ts TO WEEK) AS c, CEIL(ts TO MINUTE) AS d, FLOOR(ts TO QUARTER) AS e, TIMESTAMPDIFF(MONTH, ts, other) AS f,
  TIMESTAMPDIFF(YEAR, ts, other) AS g, TIMESTAMPDIFF(HOUR, ts, other) AS h, TIMESTAMPADD(MONTH, -id, ts) AS i,
  TIMESTAMPADD(WEEK, 1, ts) AS j, CAST(ts AS DATE) + INTERVAL '3' DAY AS k, ts + INTERVAL '1 02:03:04.5' DAY TO SECOND AS l,
  ts - INTERVAL '1-2' YEAR TO MONTH AS m, CAST(ts AS TIME) AS n, CAST(CAST(ts AS TIME) AS STRING) AS o, EXTRACT(DOW FROM ts) AS p,
  EXTRACT(DOY FROM ts) AS q, EXTRACT(MILLISECOND FROM ts) AS r, EXTRACT(EPOCH FROM ts) AS s,
  DATE_FORMAT(ts, 'EEE, d MMM yy h:mm a') AS t, DATE_FORMAT(txt, 'yyyyMMdd') AS u, FROM_UNIXTIME(secs, 'MM/dd HH') AS v,
  UNIX_TIMESTAMP(txt, 'yyyy-MM-dd') AS w, TO_TIMESTAMP(DATE_FORMAT(ts, 'dd.MM.yyyy HHmm'), 'dd.MM.yyyy HHmm') AS x,
  CONVERT_TZ(txt, 'UTC', 'Asia/Kolkata') AS y, CAST(TO_TIMESTAMP_LTZ(secs, 0) AS STRING) AS z, CAST(ts AS TIMESTAMP_LTZ(3)) AS aa,
  HOUR(TO_TIMESTAMP_LTZ(secs, 0)) AS bb, CAST(ts AS TIMESTAMP(0)) AS cc, CAST(txt AS TIMESTAMP) AS dd,
  CAST(CAST(txt AS TIMESTAMP) AS STRING) AS ee, ts > '2024-01-01' AS ff, CAST(ts AS DATE) = DATE '2024-02-29' AS gg,
  FLOOR(TO_TIMESTAMP_LTZ(secs, 0) TO DAY) AS hh, ts + id * INTERVAL '10' SECOND AS ii, CAST(CAST(ts AS DATE) AS TIMESTAMP(3)) AS jj,
  TIMESTAMPDIFF(DAY, CAST(ts AS DATE), CAST(other AS DATE)) AS kk, TO_DATE(txt) AS ll
FROM moments;
