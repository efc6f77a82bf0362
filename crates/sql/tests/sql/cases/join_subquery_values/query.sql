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
  o.order_id,
  EXISTS (SELECT 1 FROM payments p WHERE p.order_id = o.order_id) paid,
  o.order_id IN (SELECT order_id FROM payments) listed,
  o.coupon IN (SELECT coupon FROM orders WHERE qty > 8) with_nulls,
  o.coupon NOT IN (SELECT coupon FROM orders WHERE qty > 8 AND coupon IS NOT NULL) other
FROM orders o
WHERE o.order_id < 40;
