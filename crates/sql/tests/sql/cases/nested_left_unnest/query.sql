-- A left join keeps the rows whose array is empty.

CREATE TABLE profiles (
  id INT,
  address ROW<city STRING, geo ROW<lat DOUBLE, lon DOUBLE>>,
  tags ARRAY<STRING>,
  scores MAP<STRING, INT>,
  devices ARRAY<ROW<os STRING, version INT>>
) WITH ('connector' = 'filesystem', 'path' = '../data/profiles.jsonl', 'format' = 'json');

SELECT p.id, t.tag, s.k, s.v
FROM profiles AS p LEFT JOIN UNNEST(p.tags) AS t (tag) ON TRUE, UNNEST(p.scores) AS s (k, v);
