import gc
import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

gc.set_threshold(100_000)  # As the command line does: collecting among numba's objects is slow.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The tests that ask for more time begin first, so that no run ends with one of them alone."""
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("SRMTDS_DATA"):
        pytest.skip("SRMTDS_DATA does not name a folder of public data sets")
    return Path(os.environ["SRMTDS_DATA"])


@pytest.fixture(autouse=True)
def _with_default_logging():
    """The benchmarks' own `main` functions turn warnings down."""
    logging.getLogger("srmtds").setLevel(logging.NOTSET)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cluster():
    """Of Kafka."""
    from kafka_cluster import Cluster

    cluster = Cluster()
    yield cluster
    if cluster.mock:
        cluster.mock.close()
