-- A full join of two window aggregates.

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

SELECT COALESCE(o.window_end, p.window_end) AS closed, o.n AS orders, p.n AS payments
FROM (
  SELECT window_start, window_end, COUNT(*) AS n
  FROM TABLE(TUMBLE(TABLE orders, DESCRIPTOR(order_time), INTERVAL '20' SECONDS)) GROUP BY window_start, window_end
) AS o FULL JOIN (
  SELECT window_start, window_end, COUNT(*) AS n
  FROM TABLE(TUMBLE(TABLE payments, DESCRIPTOR(pay_time), INTERVAL '20' SECONDS)) GROUP BY window_start, window_end
) AS p ON o.window_start = p.window_start AND o.window_end = p.window_end;
