-- Edges of the string functions.

CREATE TABLE texts (
  id INT,
  s STRING,
  t STRING,
  url STRING
) WITH ('connector' = 'filesystem', 'path' = '../data/texts.jsonl', 'format' = 'json');

SELECT id, SUBSTRING(s, 0, 2) AS a, SUBSTRING(s FROM -20) AS b, SUBSTR(s, -4, 2) AS c, RIGHT(s, 3) AS d,
  LEFT(s, -1) AS e, RPAD(s, 4, 'xy') AS f, INITCAP(s) AS g, LTRIM(s) AS h, RTRIM(s) AS i,
  TRIM(LEADING 'H' FROM s) AS j, TRIM(BOTH FROM s) AS k, LOCATE('l', s, 4) AS l, INSTR(s, t) AS m,
  OVERLAY(s PLACING 'xy' FROM 2 FOR 3) AS n, REPEAT(t, 2) AS o, ASCII(s) AS p, CHR(id + 64) AS q,
  TO_BASE64(s) AS r, SHA256(s) AS u, SHA1(t) AS v, HEX(s) AS w, REPLACE(s, t, '-') AS x, SPLIT_INDEX(s, t, 0) AS y,
  SPLIT(s, ',') AS z, IS_DIGIT(t) AS aa, IS_ALPHA(t) AS bb, CAST(s AS VARCHAR(3)) AS cc, CAST(s AS CHAR(7)) AS dd,
  s SIMILAR TO '(H|h)ello%' AS ee, REGEXP_EXTRACT(s, '[a-z]+') AS ff, REGEXP_REPLACE(s, '(l+)', '<$1>') AS gg,
  STR_TO_MAP('a=1,b', ',', '=') AS hh, PARSE_URL(url, 'FILE') AS ii, PARSE_URL(url, 'AUTHORITY') AS jj,
  PARSE_URL(url, 'REF') AS kk, PARSE_URL(url, 'QUERY', 'ref') AS ll, URL_ENCODE(s) AS mm, TRANSLATE(s, 'lo', 'L') AS nn,
  CONCAT_WS(t, s, 'x') AS oo, s > t AS pp, s LIKE '%\_%' AS qq, CASE WHEN id > 3 THEN 'a' ELSE 'long' END || '|' AS rr,
  IF(id > 3, 'a', 'long') AS ss
FROM texts;
