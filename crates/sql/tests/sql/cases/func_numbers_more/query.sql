-- The types of arithmetic, shown by casts to text.

CREATE TABLE numbers (
  id INT,
  a INT,
  b INT,
  x DOUBLE,
  d DECIMAL(7, 2),
  `raw` STRING
) WITH ('connector' = 'filesystem', 'path' = '../data/numbers.jsonl', 'format' = 'json');

SELECT id, -a AS a1, CAST(d % 3 AS STRING) AS b1,
  CAST(d - b AS STRING) AS c1, CAST(b / d AS STRING) AS d1, CAST(CEIL(d) AS STRING) AS e1, CAST(ROUND(d) AS STRING) AS f1,
  ROUND(a, -1) AS g1, CAST(ROUND(d, -1) AS STRING) AS h1, TRUNCATE(x, 1) AS i1, CAST(SIGN(d) AS STRING) AS j1,
  CAST(ABS(d) AS STRING) AS k1, CAST(x AS FLOAT) AS l1, CAST(CAST(x AS FLOAT) * 3 AS STRING) AS m1,
  CAST(COALESCE(d, b, 0.125) AS STRING) AS n1, CAST(CASE WHEN a > 0 THEN d ELSE a END AS STRING) AS o1,
  CAST(a * 1.5 AS STRING) AS p1, CAST(a / 2.0 AS STRING) AS q1, a * 2 AS r1, CAST(CAST(a AS BIGINT) * d / 7 AS STRING) AS s1,
  LOG2(ABS(x)) AS t1, LOG(2, b + 10) AS u1, CAST(x AS BIGINT) AS v1, CAST(x AS SMALLINT) AS w1, CAST(a AS DECIMAL(7, 2)) AS x1,
  CAST(a > 0 AS INT) AS y1, d > x AS z1, d IN (12.35, 1.1) AS a2, GREATEST(d, 3) AS b2, BIN(a) AS c2, HEX(a) AS d2,
  CAST(CAST(d AS DECIMAL(38, 18)) * CAST(d AS DECIMAL(38, 10)) AS STRING) AS e2, CAST(1 / 3.0 AS STRING) AS f2,
  CAST(TRUNCATE(d, 1) AS STRING) AS g2, POWER(d, 2) AS h2, MOD(b, 2) AS i2, CAST(d * 0.5 / 0.25 AS STRING) AS j2
FROM numbers WHERE d <> 0 AND id NOT IN (6, 7);
