"""Models made of trees as ONNX graphs: raw columns in, a label and probabilities out."""
