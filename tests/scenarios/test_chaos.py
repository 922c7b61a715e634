"""The short form of `make chaos`."""

import pytest

from chaos.trial import run_trial


@pytest.mark.timeout(900)
def test_two_rounds_of_faults_leave_no_stale_key():
    run_trial(seed=1, faults=14)
