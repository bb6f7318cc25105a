import pytest


@pytest.fixture(autouse=True, scope="session")
def temporary_cache(tmp_path_factory):
    """Keeps the tests, and the programs that they start, out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSEWRIGHT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("FUSEWRIGHT_CACHE_MB", "256")
        yield
