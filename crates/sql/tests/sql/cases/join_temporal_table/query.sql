-- An inner join with a table that has a key, and windows of its results.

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

CREATE TABLE rates (
  currency STRING,
  rate DECIMAL(10, 6),
  valid_from TIMESTAMP(3),
  PRIMARY KEY (currency) NOT ENFORCED,
  WATERMARK FOR valid_from AS valid_from - INTERVAL '1' SECOND
) WITH ('connector' = 'filesystem', 'path' = '../data/rates.csv', 'format' = 'csv');

CREATE VIEW priced AS
SELECT o.order_time, o.price * r.rate AS dollars
FROM orders AS o JOIN rates FOR SYSTEM_TIME AS OF o.order_time AS r ON r.currency = o.currency AND r.rate < o.qty;

SELECT window_end, SUM(dollars) AS dollars
FROM TABLE(CUMULATE(TABLE priced, DESCRIPTOR(order_time), INTERVAL '5' MINUTES, INTERVAL '20' MINUTES))
GROUP BY window_start, window_end;
