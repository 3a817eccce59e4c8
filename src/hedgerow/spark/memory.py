"""How much a Python worker may hold, and how much may reach the driver at once."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from hedgerow.errors import HedgerowError

SETTING = "spark.hedgerow.workerMemory"
_LOCAL = re.compile(r"local(\[.*\])?")
_MIB = 1 << 20
_INTERPRETER_BYTES = 300 * _MIB
"""A worker that has loaded PySpark, Arrow, Numba and the kernels."""
_INTERPRETER_ADDRESSES = 620 * _MIB
"""The address space of such a worker, which is what `spark.executor.pyspark.memory` limits."""
_RESERVED_ADDRESSES = 1200 * _MIB
"""What Arrow's and glibc's allocators reserve besides, unless they are given `LEAN_ALLOCATORS`."""
LEAN_ALLOCATORS = {
    "spark.executorEnv.ARROW_DEFAULT_MEMORY_POOL": "system",
    "spark.executorEnv.MALLOC_ARENA_MAX": "1",
}
_LEAST_ROOM = 32 * _MIB
_COPIES = 4
"""Codes are held by row and by feature, and twice more while they arrive."""
_GROWER_BYTES_PER_ROW = 100


@dataclass(frozen=True)
class Memory:
    room: int
    """The bytes that one Python worker has for data."""
    result_bytes: int
    """The most that one job sends to the driver."""
    driver_bytes: int
    """The heap of the driver's JVM."""

    @classmethod
    def of(cls, spark: Any) -> Self:
        get = _settings(spark.sparkContext)
        driver_bytes = _bytes(get("spark.driver.memory", "1g"))
        most_result = _bytes(get("spark.driver.maxResultSize", "1g"), unit=1) or driver_bytes
        room = max(_worker_room(spark), _LEAST_ROOM)
        return cls(room, min(most_result // 2, driver_bytes // 4), driver_bytes)

    def rows_to_grow_on(self, row_bytes: float) -> int:
        """How many rows, of so many bytes of codes, a worker can grow a tree on."""
        return max(1, int(self.room / (_COPIES * row_bytes + _GROWER_BYTES_PER_ROW)))

    def rows_to_hold(self, row_bytes: float) -> int:
        """How many raw rows a worker can fit a model on."""
        return max(1, int(self.room / (_COPIES * row_bytes + 1)))


def caches_in_heap(spark: Any) -> bool:
    """In a heap of up to 4 GB, Java gives each 1 MB chunk of Spark's cache 2 MB, and so runs out."""
    context = spark.sparkContext
    role = "driver" if _LOCAL.fullmatch(context.master) else "executor"
    return _bytes(_settings(context)(f"spark.{role}.memory", "1g")) > 4 << 30


def machine_bytes() -> int:
    """This machine's memory; 8 GiB where the system does not tell."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 << 30


def task_cores(context: Any) -> int:
    return int(_settings(context)("spark.task.cpus", "1"))


def _settings(context: Any) -> Callable[..., Any]:
    """`getConf` would copy them all, with several calls to Java for each."""
    return context._conf.get


def _worker_room(spark: Any) -> int:
    if given := spark.conf.get(SETTING, None):
        return _bytes(given) - _INTERPRETER_BYTES
    context = spark.sparkContext
    get, is_local = _settings(context), _LOCAL.fullmatch(context.master)
    n_cores = context.defaultParallelism if is_local else int(get("spark.executor.cores", "0"))
    n_tasks = max(1, (n_cores or min(os.cpu_count() or 1, context.defaultParallelism)) // task_cores(context))
    if limit := get("spark.executor.pyspark.memory"):
        reserves = any(get(name) != value for name, value in LEAN_ALLOCATORS.items())
        return _bytes(limit) // n_tasks - _INTERPRETER_ADDRESSES - _RESERVED_ADDRESSES * reserves
    n_bytes = machine_bytes() // 2 if is_local else _bytes(get("spark.executor.memory", "1g"))
    return n_bytes // n_tasks - _INTERPRETER_BYTES


def _bytes(size: str, unit: int = _MIB) -> int:
    """A size as Spark writes it. A bare number counts in `unit`."""
    if not (found := re.fullmatch(r"(\d+)\s*(?:([kmgt])b?|(b))?", size.strip().lower())):
        raise HedgerowError(f"{size!r} is not an amount of memory. Write it as in 512m or 4g.")
    return int(found[1]) * (1024 ** (1 + "kmgt".index(found[2])) if found[2] else 1 if found[3] else unit)
