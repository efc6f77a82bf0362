CREATE TABLE numbers (
  id INT,
  a INT,
  b INT,
  x DOUBLE,
  d DECIMAL(7, 2),
  `raw` STRING
) WITH ('connector' = 'filesystem', 'path' = '../data/numbers.jsonl', 'format' = 'json');

SELECT
  id,
  a BETWEEN SYMMETRIC 10 AND 0 a,
  a NOT BETWEEN SYMMETRIC 10 AND 0 AND id > 1 b,
  CASE a WHEN 7, 10 THEN 'x' WHEN 0 THEN 'zero' END c,
  IS_DECIMAL(`raw`) d
FROM numbers;
