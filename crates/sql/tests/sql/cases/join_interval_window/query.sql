-- An outer interval join with a further condition, and windows by the time of one side.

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

CREATE VIEW paid AS
SELECT o.order_time, o.qty, p.pay_id
FROM orders AS o LEFT JOIN payments AS p
  ON o.order_id = p.order_id AND p.pay_time > o.order_time AND p.pay_time < o.order_time + INTERVAL '2' MINUTE
  AND MOD(p.pay_id + o.qty, 3) > 0;

SELECT window_start, COUNT(*) AS n, COUNT(pay_id) AS paid
FROM TABLE(TUMBLE(TABLE paid, DESCRIPTOR(order_time), INTERVAL '7' MINUTES, INTERVAL '-1' MINUTE))
GROUP BY window_start, window_end;
