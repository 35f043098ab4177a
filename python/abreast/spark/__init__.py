"""The join and the diff of Spark's DataFrames.

Spark shuffles the records by key and sorts them. The engine then streams over each partition, so nothing is
collected on the driver and no partition has to fit in memory. Every executor needs this package.
"""

try:
    from pyspark.sql.functions import arrow_udf as _  # noqa: F401
except ImportError as error:
    raise ImportError(
        "abreast.spark needs PySpark 4.1 or later: install abreast with its extra, [spark]"
    ) from error

from abreast.spark._diff import diff
from abreast.spark._join import JoinResult, join

__all__ = ["JoinResult", "diff", "join"]
