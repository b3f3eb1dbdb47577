"""Writes a model as an ONNX graph, in float or in int8."""
