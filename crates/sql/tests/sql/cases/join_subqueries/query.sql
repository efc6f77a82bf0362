-- NOT IN, a correlated EXISTS with an inequality, and a subquery as a value.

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

CREATE TABLE payments (
  pay_id BIGINT,
  order_id BIGINT,
  `method` STRING,
  pay_time TIMESTAMP(3),
  WATERMARK FOR pay_time AS pay_time - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = '../data/payments.jsonl', 'format' = 'json');

SELECT o.order_id, (SELECT MAX(qty) FROM orders) - o.qty AS below
FROM orders AS o
WHERE o.price > (SELECT AVG(price) FROM orders)
  AND o.customer_id NOT IN (SELECT customer_id FROM customers WHERE tier = 'gold')
  AND EXISTS (SELECT * FROM payments AS p WHERE p.order_id = o.order_id AND p.pay_id > o.qty);
