import pytest

from tests.parity.reference import both, build_marian


@pytest.fixture(scope="session")
def marians(tmp_path_factory):
    return {
        name: build_marian(tmp_path_factory.mktemp(name), separate=name != "marian")
        for name in ("marian", "marian-separate")
    }


@pytest.fixture(scope="session")
def pair(request, marians):
    """The checkpoint that the test is parametrised with, in both libraries."""
    return both(marians.get(request.param, request.param))
