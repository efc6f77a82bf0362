SET 'table.exec.source.cdc-events-duplicate' = 'true';

CREATE TABLE changes (
  id INT PRIMARY KEY NOT ENFORCED,
  n STRING,
  v DOUBLE
) WITH ('connector' = 'filesystem', 'path' = '../data/repeated_changes.jsonl', 'format' = 'debezium-json');

SELECT n, SUM(v) AS s FROM changes GROUP BY n;
