CREATE TABLE m (order_id BIGINT NOT NULL, order_time TIMESTAMP(3) WITHOUT TIME ZONE, WATERMARK FOR order_time AS TIMESTAMPADD(SECOND,-20,order_time)) WITH ('connector'='filesystem','path'='../data/orders.jsonl','format'='json');

SELECT
  window_start,
  window_end,
  COUNT(*) n
FROM TABLE(TUMBLE(TABLE m, DESCRIPTOR(order_time), INTERVAL '10' MINUTES))
GROUP BY window_start, window_end;
