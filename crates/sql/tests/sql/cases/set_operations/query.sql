-- DISTINCT, UNION, INTERSECT and EXCEPT.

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

SELECT DISTINCT 'both' AS kind, customer_id FROM (
  SELECT customer_id FROM orders WHERE qty > 8 INTERSECT SELECT customer_id FROM customers
)
UNION
SELECT 'idle', customer_id FROM (SELECT customer_id FROM customers EXCEPT SELECT customer_id FROM orders WHERE qty > 5);
