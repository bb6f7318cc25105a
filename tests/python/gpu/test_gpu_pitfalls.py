"""The wrong answers that other optimisers have shipped, on the native engine on a GPU."""

import pytest

from test_pitfalls import *  # noqa: F403

pytestmark = pytest.mark.sanitized


@pytest.fixture
def engine(native_on_gpu):
    return "native"
