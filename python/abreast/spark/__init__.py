"""The join and the diff of Spark's DataFrames.

Spark shuffles the records by key and sorts them. The engine then streams over each partition, so nothing is
collected on the driver and no partition has to fit in memory. Every executor needs this package.
"""

try:
    from abreast.spark._diff import diff
    from abreast.spark._join import JoinResult, join
except ImportError as error:
    raise ImportError(
        "abreast.spark needs PySpark 4.1 or later, and pyarrow: install abreast[spark]"
    ) from error

__all__ = ["JoinResult", "diff", "join"]
