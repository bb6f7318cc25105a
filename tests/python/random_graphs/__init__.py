"""Seeded random ONNX graphs, and the means to compare engines on them and to shrink a failure."""
