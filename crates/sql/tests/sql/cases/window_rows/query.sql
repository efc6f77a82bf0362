-- The rows of sliding windows, and the top of each window with no aggregate.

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

SELECT order_id, window_start, window_time, place
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY price DESC, order_id) AS place
  FROM TABLE(HOP(TABLE orders, DESCRIPTOR(order_time), INTERVAL '4' MINUTES, INTERVAL '8' MINUTES))
) WHERE place <= 2 AND MINUTE(window_start) <> 8;
