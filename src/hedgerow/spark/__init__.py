"""Hedgerow's classifiers for Spark DataFrames. docs/spark.md is the manual."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from hedgerow.errors import HedgerowError

# Names load on first use, so that a task imports only the modules that it runs.
_MODULES = {
    "ForestClassifier": "estimators",
    "WideForestClassifier": "estimators",
    "GranuleClassifier": "estimators",
    "RuleTreeClassifier": "estimators",
    "HedgerowModel": "model",
    "fit": "fitting",
    "start_session": "session",
}
__all__ = list(_MODULES)


class MissingExtraError(HedgerowError, ImportError):
    pass


def require_pyspark() -> None:
    if find_spec("pyspark") is None:
        raise MissingExtraError(
            'Spark needs the spark extra. In Hedgerow\'s folder, run: pip install ".[spark]"'
        )


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'hedgerow.spark' has no attribute {name!r}")
    require_pyspark()
    return getattr(import_module(f"hedgerow.spark.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_MODULES])
