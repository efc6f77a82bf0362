CREATE TABLE profiles (
  id INT,
  address ROW<city STRING, geo ROW<lat DOUBLE, lon DOUBLE>>,
  tags ARRAY<STRING>,
  scores MAP<STRING, INT>,
  devices ARRAY<ROW<os STRING, version INT>>
) WITH ('connector' = 'filesystem', 'path' = '../data/profiles.jsonl', 'format' = 'json');

SELECT
  p.id,
  p.address.*,
  JSON_STRING(scores) sorted,
  JSON_STRING(address) a,
  ARRAY_EXCEPT(tags,ARRAY['vip']) b,
  ARRAY_EXCEPT(ARRAY[1,2,2,2],ARRAY[2]) c
FROM profiles p;
