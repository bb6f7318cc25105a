"""Benchmarks on an NVIDIA GPU, which need no network: `python -m bench.gpu`."""
