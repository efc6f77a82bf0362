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

SELECT
  currency,
  coupon,
  GROUPING(coupon) g,
  GROUPING_ID(currency,coupon) i,
  COUNT(*) n
FROM orders
GROUP BY GROUPING SETS ((currency,coupon),currency,());
