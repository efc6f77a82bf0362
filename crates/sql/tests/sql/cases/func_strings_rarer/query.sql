CREATE TABLE texts (
  id INT,
  s STRING,
  t STRING,
  url STRING
) WITH ('connector' = 'filesystem', 'path' = '../data/texts.jsonl', 'format' = 'json');

SELECT
  id,
  POSITION('l' IN s FROM 4) a,
  INSTR(s,'l',1,2) b,
  INSTR(s,'l',-1) c,
  INSTR(s,'ll',-9) d,
  INSTR(s,'') e,
  ELT(2,s,t) f,
  UNHEX(HEX(s)) g,
  SPLIT_INDEX(s,44,1) h,
  ENCODE(s,'UTF-8') i,
  DECODE(ENCODE(s,'UTF-8'),'UTF-8') j,
  REGEXP(s,'\Q%\E') k,
  REGEXP_REPLACE(s,'\p{Alpha}','') l,
  REGEXP_REPLACE(s,'\b\w','X') m,
  CARDINALITY(STR_TO_MAP(s)) n,
  UNHEX('abc') o,
  UNHEX('zz') p
FROM texts;
