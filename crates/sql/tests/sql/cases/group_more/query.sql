-- Aggregates beyond the usual five.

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

SELECT currency, COUNT(DISTINCT product || coupon) AS a, SUM(DISTINCT qty) AS b,
  STDDEV_POP(CAST(qty AS DOUBLE)) AS c, VAR_SAMP(CAST(price AS DOUBLE)) AS d, VAR_POP(qty) AS e, STDDEV_SAMP(qty) AS f,
  CAST(AVG(qty * price) AS STRING) AS g, CAST(SUM(price) / COUNT(*) AS STRING) AS h, COLLECT(coupon) AS i, MIN(order_time) AS j,
  CAST(SUM(price) * 0.1 AS STRING) AS k, CAST(SUM(price) / SUM(qty) AS STRING) AS l, CAST(ROUND(AVG(price), 2) AS STRING) AS m,
  CAST(COUNT(coupon) * 100.0 / COUNT(*) AS STRING) AS n, CAST(SUM(price) + 1 AS STRING) AS o
FROM orders GROUP BY currency;
