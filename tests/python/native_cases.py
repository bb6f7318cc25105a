"""Shared by the tests of the native engine."""

import re

import numpy as np
import pytest

import fusewright

BEST = fusewright.runnable_instruction_sets()[0]
each_instruction_set = pytest.mark.parametrize("instruction_set", fusewright.runnable_instruction_sets())


def compile_for(instruction_set, model, threads=2, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSEWRIGHT_ISA", instruction_set)
        return fusewright.compile(model.SerializeToString(), engines=["native"], threads=threads, **options)


def weights(*shape):
    """Of a size that keeps a layer's results near one."""
    fan_in = shape[0] if len(shape) <= 2 else np.prod(shape[1:])
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32) / np.float32(np.sqrt(fan_in))


def launches(model, instruction_set=BEST):
    """Each launch's kernels, which " | " separates in a chain, and " & " if they are independent."""
    text = compile_for(instruction_set, model).explain()
    return re.findall(r"^ *\d+ +[\d.]+ +[\d.]+ +\d+% +\S+ +\S+  (.+?)(?:  |$)", text, re.MULTILINE)
