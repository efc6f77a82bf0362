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
  customer_id,
  JSON_OBJECTAGG(KEY CAST(order_id AS STRING) VALUE qty) a,
  JSON_ARRAYAGG(product) b
FROM orders
WHERE order_id<20
GROUP BY customer_id;
