"""The short form of `make chaos`."""

import pytest

from chaos.faults import FAILOVER
from chaos.trial import StaleKeysError, run_trial


@pytest.mark.timeout(900)
def test_two_rounds_of_faults_leave_no_stale_key(capsys):
    run_trial(seed=1, faults=16)
    assert f"source: {FAILOVER}" in capsys.readouterr().out


@pytest.mark.matrix
@pytest.mark.timeout(900)
def test_the_same_stalls_without_a_lease_leave_stale_keys():
    with pytest.raises(StaleKeysError):
        run_trial(seed=1, faults=16, readers=["unleased"])
