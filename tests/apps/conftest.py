import pytest

from application import Trial


@pytest.fixture
def trial(mysql, redis, cachetail):
    """trial(application), once `cachetail` has started."""
    return lambda application: Trial(application, mysql, redis, cachetail)
