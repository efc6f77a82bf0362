-- The first copy of each news article.
--   INPUT=news.jsonl sluiceway run examples/sql/dedup.sql

CREATE TABLE news (
  `uuid` STRING,
  title STRING,
  url STRING,
  ctime BIGINT,
  utime BIGINT,
  arrival AS PROCTIME()
) WITH ('connector' = 'filesystem', 'path' = '${INPUT}', 'format' = 'json');

-- SQL has no literal for an empty array.
SELECT
  CAST(ROW(`uuid`, ctime, utime, 0, 0)
    AS ROW<`uuid` STRING, ctime BIGINT, utime BIGINT, duplicate_filter INT, duplicate INT>) AS msg_header,
  CAST(ROW(title, SPLIT('', ','), url, SPLIT('', ','))
    AS ROW<title STRING, stocks ARRAY<STRING>, url STRING, tags ARRAY<STRING>>) AS msg_body
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY `uuid` ORDER BY arrival) AS copy_number FROM news)
WHERE copy_number = 1;
