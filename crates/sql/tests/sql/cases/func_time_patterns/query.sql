CREATE TABLE moments (
  id INT,
  ts TIMESTAMP(3),
  other TIMESTAMP(3),
  secs BIGINT,
  txt STRING
) WITH ('connector' = 'filesystem', 'path' = '../data/moments.jsonl', 'format' = 'json');

SELECT
  id,
  DATE_FORMAT(ts,'YYYY-ww') a,
  DATE_FORMAT(ts,'u e k K') b,
  FROM_UNIXTIME(secs,'yyyy-MM-dd HH:mm:ss Z') c,
  FROM_UNIXTIME(secs,'u XXX') d,
  TO_TIMESTAMP('2024-01-02T03:04:05.123Z','yyyy-MM-dd''T''HH:mm:ss.SSSX') e,
  UNIX_TIMESTAMP('2024-01-02 03:04:05.001 +0800','yyyy-MM-dd HH:mm:ss.SSS X') f,
  TO_TIMESTAMP('2024-01-02T03:04:05') g,
  TRY_CAST('2024-01-02T03:04:05' AS TIMESTAMP(3)) h,
  CAST(CAST(ts AS TIME(3)) AS STRING) i
FROM moments;
