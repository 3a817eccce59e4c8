"""Models made of trees as ONNX graphs: raw columns in, a label and probabilities out."""

from importlib.util import find_spec

from hedgerow.errors import HedgerowError

if find_spec("onnx") is None:
    raise HedgerowError('Exporting needs the onnx extra. In Hedgerow\'s folder, run: pip install ".[onnx]"')
