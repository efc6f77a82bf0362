-- Defaults, wrappers and nesting in the JSON functions.

CREATE TABLE payloads (
  id INT,
  body STRING
) WITH ('connector' = 'filesystem', 'path' = '../data/payloads.jsonl', 'format' = 'json');

SELECT id, JSON_VALUE(body, '$.total' RETURNING DOUBLE) AS a,
  JSON_VALUE(body, '$.total') AS b, JSON_VALUE(body, 'lax $.user.age' DEFAULT 'none' ON EMPTY DEFAULT 'bad' ON ERROR) AS c,
  JSON_VALUE(body, 'strict $.user.age' DEFAULT 'none' ON EMPTY DEFAULT 'bad' ON ERROR) AS d,
  JSON_VALUE(body, '$.user.age' DEFAULT 'none' ON EMPTY DEFAULT 'bad' ON ERROR) AS e, JSON_VALUE(body, '$.user') AS f,
  JSON_QUERY(body, '$.user') AS g, JSON_QUERY(body, '$.tags[*]') AS h, JSON_QUERY(body, '$.paid' WITH UNCONDITIONAL ARRAY WRAPPER) AS i,
  JSON_EXISTS(body, '$.user') AS j, JSON_EXISTS(body, '$.tags[1]') AS k, body IS JSON OBJECT AS l, body IS NOT JSON AS m,
  JSON_ARRAY(id, 'x', 1.50, CAST(NULL AS INT)) AS n, JSON_OBJECT(KEY 'a' VALUE JSON_ARRAY(id), 'b' VALUE body ABSENT ON NULL) AS o,
  JSON_STRING(ARRAY[id, 2]) AS p, JSON_VALUE(body, '$.paid') AS q, JSON_OBJECT('t' VALUE TIMESTAMP '2024-01-02 03:04:05.6') AS r
FROM payloads;
