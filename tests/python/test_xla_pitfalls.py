"""The wrong answers that other optimisers have shipped, on XLA."""

import pytest

import test_xla_on_cpu
from test_pitfalls import *  # noqa: F403

pytestmark = test_xla_on_cpu.pytestmark


@pytest.fixture
def engine():
    return "xla"
