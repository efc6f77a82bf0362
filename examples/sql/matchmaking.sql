-- People of two streams who name one hobby within five seconds, and those who find no one.
--   LEFT=seekers.jsonl RIGHT=partners.jsonl sluiceway run examples/sql/matchmaking.sql
--
-- A join gives every such pair. The Rust job pairs each person only once, which SQL cannot say.

CREATE TABLE seekers (
  name STRING,
  hobby STRING,
  `time` BIGINT,
  ts AS TO_TIMESTAMP_LTZ(`time`, 3),
  WATERMARK FOR ts AS ts - INTERVAL '3' SECOND
) WITH ('connector' = 'filesystem', 'path' = '${LEFT}', 'format' = 'json');

CREATE TABLE partners WITH ('path' = '${RIGHT}') LIKE seekers;

SELECT COALESCE(l.hobby, r.hobby) AS hobby, l.name AS `left`, r.name AS `right`
FROM seekers AS l FULL OUTER JOIN partners AS r
  ON l.hobby = r.hobby AND r.ts BETWEEN l.ts - INTERVAL '5' SECOND AND l.ts + INTERVAL '5' SECOND;
