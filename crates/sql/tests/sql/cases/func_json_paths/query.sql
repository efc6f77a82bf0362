CREATE TABLE payloads (
  id INT,
  body STRING
) WITH ('connector' = 'filesystem', 'path' = '../data/payloads.jsonl', 'format' = 'json');

SELECT
  id,
  JSON_QUERY(body,'$..name') a,
  JSON_QUERY(body,'$.tags[0:1]') b,
  JSON_QUERY(body,'$.tags' RETURNING ARRAY<STRING>) c,
  JSON_VALUE(body,'$.tags.length()') d,
  JSON_QUERY(body,'$.user.*') e,
  JSON_VALUE('{"a":1.50}','$.a') f,
  JSON_VALUE('{"a":123456789012345678901234567890}','$.a') g,
  JSON_QUERY('{"a": {"z": 1.50, "b": ["\u00e9", null]}}','$.a') h
FROM payloads;
