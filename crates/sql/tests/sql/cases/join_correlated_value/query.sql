-- A subquery as a value that reads the query around it.

CREATE TABLE orders (
  order_id BIGINT,
  customer_id INT,
  product STRING,
  qty INT,
  price DECIMAL(8, 2),
  currency STRING,
  coupon STRING,
  order_time TIMESTAMP(3),
  WATERMARK FOR order_time AS order_time - INTERVAL '20' SECOND
) WITH ('connector' = 'filesystem', 'path' = '../data/orders.jsonl', 'format' = 'json');

CREATE TABLE customers (
  customer_id INT,
  name STRING,
  city STRING,
  tier STRING
) WITH ('connector' = 'filesystem', 'path' = '../data/customers.csv', 'format' = 'csv');

SELECT c.customer_id,
  (SELECT COUNT(*) FROM orders AS o WHERE o.customer_id = c.customer_id) AS n
FROM customers AS c
WHERE 3 < (SELECT MAX(qty) FROM orders AS o WHERE o.customer_id = c.customer_id) OR tier = 'gold';
