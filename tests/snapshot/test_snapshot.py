"""No result changes by accident. After a change that is meant to alter some, `make snapshot`."""

import json

import pytest
from helpers import slow_except
from snapshot import renew

SNAPSHOT = json.loads(renew.PATH.read_text())


@pytest.mark.parametrize("name", slow_except(renew.NAMES, lambda name: "defaults" in name))
def test_errors_sizes_and_predictions_are_those_of_the_snapshot(name):
    assert renew.outcome(name) == SNAPSHOT[name]
