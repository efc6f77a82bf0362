-- A top-N by text, descending, over rows that are updated.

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

SELECT currency, customer_id, last_coupon, n
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY currency ORDER BY last_coupon DESC, n, customer_id) AS place
  FROM (SELECT currency, customer_id, MIN(coupon) AS last_coupon, COUNT(*) AS n FROM orders GROUP BY currency, customer_id)
) WHERE place <= 4;
