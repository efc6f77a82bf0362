-- Functions of arrays and maps, and their casts to text.

CREATE TABLE profiles (
  id INT,
  address ROW<city STRING, geo ROW<lat DOUBLE, lon DOUBLE>>,
  tags ARRAY<STRING>,
  scores MAP<STRING, INT>,
  devices ARRAY<ROW<os STRING, version INT>>
) WITH ('connector' = 'filesystem', 'path' = '../data/profiles.jsonl', 'format' = 'json');

SELECT id, CAST(tags AS STRING) AS a, CAST(address AS STRING) AS b,
  ARRAY_JOIN(tags, '+') AS c, ARRAY_POSITION(tags, 'vip') AS d, ARRAY_SORT(tags, FALSE) AS e, ARRAY_DISTINCT(ARRAY_APPEND(tags, 'vip')) AS f,
  ARRAY_SLICE(tags, 2) AS g, ARRAY_MAX(tags) AS h, CARDINALITY(scores) AS i, ARRAY_SORT(MAP_KEYS(scores)) AS j, tags[9] AS k,
  ROW(id, 'x') AS l, p.devices[1].version + 1, p.address.city, address.geo IS NULL AS m, devices[1].os
FROM profiles AS p;
