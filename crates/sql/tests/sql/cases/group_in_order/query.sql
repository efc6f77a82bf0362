-- Aggregates that depend on the order of the input.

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

SELECT customer_id, FIRST_VALUE(coupon) AS a, LAST_VALUE(product) AS b,
  LISTAGG(currency, '/') AS c, ARRAY_AGG(qty) AS d, LISTAGG(DISTINCT product) AS e
FROM orders GROUP BY customer_id;
