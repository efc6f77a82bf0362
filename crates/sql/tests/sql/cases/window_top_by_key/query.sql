-- A top-N in each window and currency, over sliding sums.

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

SELECT window_end, currency, product, spent, place
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end, currency ORDER BY spent DESC, product) AS place
  FROM (
    SELECT window_start, window_end, currency, product, SUM(price) AS spent, COUNT(DISTINCT customer_id) AS buyers
    FROM TABLE(HOP(TABLE orders, DESCRIPTOR(order_time), INTERVAL '5' MINUTES, INTERVAL '15' MINUTES))
    GROUP BY window_start, window_end, currency, product
  ) WHERE buyers > 1
) WHERE place < 3;
