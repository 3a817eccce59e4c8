"""Fast decision forests for tables as they are."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hedgerow.errors import HedgerowError as HedgerowError
    from hedgerow.errors import HedgerowWarning as HedgerowWarning
    from hedgerow.methods.auto.classifier import AutoClassifier as AutoClassifier
    from hedgerow.methods.discretizer import BoundaryDiscretizer as BoundaryDiscretizer
    from hedgerow.methods.forest import ForestClassifier as ForestClassifier
    from hedgerow.methods.granules.classifier import GranuleClassifier as GranuleClassifier
    from hedgerow.methods.granules.entropy import tolerance_entropy as tolerance_entropy
    from hedgerow.methods.rule_tree import RuleTreeClassifier as RuleTreeClassifier
    from hedgerow.methods.wide.autoencoder import StackedAutoencoder as StackedAutoencoder
    from hedgerow.methods.wide.classifier import WideForestClassifier as WideForestClassifier
    from hedgerow.methods.wide.selector import GainRatioSelector as GainRatioSelector
    from hedgerow.report.explainer import Explainer as Explainer
    from hedgerow.report.importance import permutation_importance as permutation_importance
    from hedgerow.report.page.report import Report as Report
    from hedgerow.report.rules import Rules as Rules
    from hedgerow.store.model_file import load as load
    from hedgerow.store.model_file import save as save
    from hedgerow.store.onnx.export import to_onnx as to_onnx
    from hedgerow.table.reading import read_table as read_table

# Names load on first use, so that `hedgerow --help` imports neither Numba nor scikit-learn.
_MODULES = {
    "AutoClassifier": "methods.auto.classifier",
    "BoundaryDiscretizer": "methods.discretizer",
    "Explainer": "report.explainer",
    "ForestClassifier": "methods.forest",
    "GainRatioSelector": "methods.wide.selector",
    "GranuleClassifier": "methods.granules.classifier",
    "HedgerowError": "errors",
    "HedgerowWarning": "errors",
    "Report": "report.page.report",
    "RuleTreeClassifier": "methods.rule_tree",
    "Rules": "report.rules",
    "StackedAutoencoder": "methods.wide.autoencoder",
    "WideForestClassifier": "methods.wide.classifier",
    "load": "store.model_file",
    "permutation_importance": "report.importance",
    "read_table": "table.reading",
    "save": "store.model_file",
    "to_onnx": "store.onnx.export",
    "tolerance_entropy": "methods.granules.entropy",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'hedgerow' has no attribute {name!r}")
    return getattr(import_module(f"hedgerow.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_MODULES])
