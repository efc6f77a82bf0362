-- A right join with USING, and a limit over it.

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

SELECT customers.customer_id, name, COUNT(order_id) AS n
FROM (SELECT order_id, customer_id FROM orders WHERE qty > 7) AS o RIGHT JOIN customers USING (customer_id)
GROUP BY customers.customer_id, name
ORDER BY n DESC, customer_id LIMIT 12;
