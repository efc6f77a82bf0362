"""Writes two samples with pyarrow, so that the tests read files that another implementation made."""

from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

columns = {
    "orderid": pa.array([2**64 - 1, 2, 3], pa.uint64()),
    "note": pa.array(["lamp", None, "mug"]).dictionary_encode(),
    "price": pa.array([Decimal("123456789012345678.91"), Decimal("-0.05"), None], pa.decimal128(20, 2)),
    "weight": pa.array([1, 2, 300], pa.int16()),
    "day": pa.array([date(2024, 2, 29), date(1969, 12, 31), None]),
    "opens": pa.array([time(9, 30, 0, 250000), None, None], pa.time32("ms")),
    "at": pa.array([datetime(2024, 2, 29, 13, 45, 30, 123456), datetime(9999, 1, 1), None], pa.timestamp("us")),
    "tags": pa.array([["a", None], [], None]),
    "stock": pa.array([[(7, 1.5)], [], None], pa.map_(pa.int32(), pa.float32())),
    "place": pa.array([{"x": 1, "raw": b"\xff"}, None, {"x": None, "raw": b""}]),
}
target = Path(__file__).with_name("sample.parquet")
pq.write_table(pa.table(columns), target, row_group_size=2, compression="zstd", use_deprecated_int96_timestamps=True)

as_hive_does = {"use_deprecated_int96_timestamps": True, "write_page_checksum": True, "write_statistics": False}
leases = pa.table({"lease": [{"name": "lamp", "validto": [datetime(9999, 12, 31)]}]})
pq.write_table(leases, target.with_name("hive.parquet"), compression="none", **as_hive_does)
