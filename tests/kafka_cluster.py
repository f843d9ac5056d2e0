"""A Kafka cluster for tests: librdkafka's own mock on 127.0.0.1, or the one in SRMTDS_KAFKA."""

import ctypes
import json
import os
import uuid

import confluent_kafka
import pytest
from confluent_kafka.admin import AdminClient, NewTopic

REAL = os.environ.get("SRMTDS_KAFKA")
only_with_the_mock = pytest.mark.skipif(bool(REAL), reason="it breaks the cluster")


class Mock:
    """Through the C library, which can also stop brokers and delete messages."""

    def __init__(self):
        self._library = ctypes.CDLL(confluent_kafka.cimpl.__file__)  # It links to librdkafka.
        errors = ctypes.create_string_buffer(512)
        settings = self._call("conf_new")
        self._call("conf_set", settings, b"log_level", b"0", errors, ctypes.c_size_t(512))
        self._client = self._call("new", 0, settings, errors, ctypes.c_size_t(512))
        self._cluster = self._call("mock_cluster_new", self._client, 1)
        self.brokers = ctypes.string_at(self("cluster_bootstraps")).decode()

    def _call(self, name, *arguments):
        if (function := getattr(self._library, f"rd_kafka_{name}", None)) is None:
            pytest.skip(f"this librdkafka has no {name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def __call__(self, name, *arguments):
        return self._call(f"mock_{name}", self._cluster, *arguments)

    def close(self):
        self("cluster_destroy")
        self._call("destroy", self._client)


class Cluster:
    def __init__(self):
        self.mock = None if REAL else Mock()
        self.brokers = REAL or self.mock.brokers
        self._settings = {"bootstrap.servers": self.brokers, "log_level": 0}

    def new_topic(self, n_partitions=1, name=None):
        """Returns its address."""
        name = name or f"srmtds-{uuid.uuid4().hex}"
        if self.mock:
            self.mock("topic_create", name.encode(), n_partitions, 1)
        else:
            admin = AdminClient(self._settings)
            admin.create_topics([NewTopic(name, n_partitions, 1)])[name].result()
        return f"kafka://{self.brokers}/{name}"

    def send(self, address, values, partition=0, keys=None):
        """A dict is sent as JSON, and None is a tombstone."""
        producer = confluent_kafka.Producer(self._settings | {"enable.idempotence": True})
        for at, value in enumerate(values):
            data = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(name_of(address), data, keys and keys[at], partition)
        assert not producer.flush(30)

    def messages(self, address):
        """The key and the object of each in partition 0."""
        settings = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer, found = confluent_kafka.Consumer(self._settings | settings), []
        consumer.assign([confluent_kafka.TopicPartition(name_of(address), 0, 0)])
        while not (message := consumer.poll(30)).error():
            found.append((message.key().decode(), json.loads(message.value())))
        consumer.close()
        return found


def name_of(address):
    return address.rpartition("/")[2]
