"""Unmodified libraries on ONNX Runtime, and on Fusewright through `install`."""
