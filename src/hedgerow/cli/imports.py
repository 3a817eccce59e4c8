"""Libraries that our dependencies import unasked, which would take half of a short command's time."""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


def spare_unused_imports(arguments: list[str]) -> None:
    """For the process of a command with these arguments."""
    _defer("scipy.stats")  # scikit-learn's base imports it, and uses it only in estimators of its own
    if not any(argument.startswith("--spark") for argument in arguments):
        sys.meta_path.insert(0, _WithoutPandas())


class _WithoutPandas:
    """scikit-learn and Arrow import pandas wherever it is installed, though only Spark's commands need it."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("This command runs without pandas.", name=name)


def _defer(name: str) -> None:
    """Let `import name` do nothing until something is taken from the module.

    `importlib.util.LazyLoader` cannot: the import statement itself wakes its modules.
    """
    stand_in = ModuleType(name)

    def take(attribute: str) -> Any:
        if attribute == "__file__":  # `inspect` asks every module
            raise AttributeError(attribute)
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]
        return getattr(import_module(name), attribute)

    vars(stand_in)["__getattr__"] = take
    sys.modules.setdefault(name, stand_in)
