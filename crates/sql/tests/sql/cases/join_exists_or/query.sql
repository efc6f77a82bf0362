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
CREATE TABLE payments (
  pay_id BIGINT,
  order_id BIGINT,
  `method` STRING,
  pay_time TIMESTAMP(3),
  WATERMARK FOR pay_time AS pay_time - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = '../data/payments.jsonl', 'format' = 'json');

SELECT
  order_id
FROM orders o
WHERE qty>8 OR EXISTS (SELECT 1 FROM payments p WHERE p.order_id=o.order_id AND p.`method`='bank');
