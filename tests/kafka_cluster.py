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

# The protocol's numbers for some requests and errors.
PRODUCE, FETCH, LIST_OFFSETS, OFFSET_COMMIT, OFFSET_FETCH, FIND_COORDINATOR = 0, 1, 2, 8, 9, 10
UNKNOWN_TOPIC, NO_LEADER, NOT_LEADER, TIMED_OUT, COORDINATOR_LOADING = 3, 5, 6, 7, 14
NOT_COORDINATOR, NOT_ENOUGH_REPLICAS, GROUP_FORBIDDEN, OFFSET_NOT_AVAILABLE = 16, 19, 30, 78


class Mock:
    """Through the C library, which can also stop brokers and delete messages."""

    def __init__(self, n_brokers):
        self._library = ctypes.CDLL(confluent_kafka.cimpl.__file__)  # It links to librdkafka.
        errors = ctypes.create_string_buffer(512)
        settings = self._call("conf_new")
        self._call("conf_set", settings, b"log_level", b"0", errors, ctypes.c_size_t(512))
        self._client = self._call("new", 0, settings, errors, ctypes.c_size_t(512))
        self._cluster = self._call("mock_cluster_new", self._client, n_brokers)
        self.brokers = ctypes.string_at(self("cluster_bootstraps")).decode()

    def _call(self, name, *arguments):
        if (function := getattr(self._library, f"rd_kafka_{name}", None)) is None:
            pytest.skip(f"this librdkafka has no {name}")
        function.restype = ctypes.c_void_p
        return ctypes.c_void_p(function(*arguments))

    def __call__(self, name, *arguments):
        return self._call(f"mock_{name}", self._cluster, *arguments)

    def fail(self, request, *codes):
        """Answer the next requests of this kind with these errors."""
        errors = (ctypes.c_int * len(codes))(*codes)
        self("push_request_errors_array", request, ctypes.c_size_t(len(codes)), errors)

    def lead(self, address, partition, broker):
        self("partition_set_leader", name_of(address).encode(), partition, broker)

    def close(self):
        self("cluster_destroy")
        self._call("destroy", self._client)


class Cluster:
    def __init__(self, n_brokers=1):
        self.mock = None if REAL else Mock(n_brokers)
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

    def send(self, address, values, partition=0, keys=None, **more):
        """A dict is sent as JSON, and None is a tombstone."""
        more = {name.replace("_", "."): value for name, value in more.items()}
        producer = confluent_kafka.Producer(self._settings | {"enable.idempotence": True} | more)
        if is_transaction := "transactional.id" in more:
            producer.init_transactions(30)
            producer.begin_transaction()
        for at, value in enumerate(values):
            data = json.dumps(value) if isinstance(value, dict) else value
            producer.produce(name_of(address), data, keys and keys[at], partition)
        assert not producer.flush(30)
        if is_transaction:
            producer.commit_transaction(30)

    def committed(self, address, group, n_partitions=1, offsets=None):
        """The group's offsets, after committing any that are given."""
        consumer, name = (
            confluent_kafka.Consumer(self._settings | {"group.id": group}),
            name_of(address),
        )
        if offsets:
            places = [confluent_kafka.TopicPartition(name, *pair) for pair in offsets.items()]
            consumer.commit(offsets=places, asynchronous=False)
        places = [confluent_kafka.TopicPartition(name, at) for at in range(n_partitions)]
        found = [place.offset for place in consumer.committed(places, 30)]
        consumer.close()
        return found

    def messages(self, address, partition=0):
        """The key and the object of each in a partition."""
        settings = {"group.id": "test", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        consumer, found = confluent_kafka.Consumer(self._settings | settings), []
        consumer.assign([confluent_kafka.TopicPartition(name_of(address), partition, 0)])
        while not (message := consumer.poll(30)).error():
            found.append((message.key().decode(), json.loads(message.value())))
        consumer.close()
        return found


def name_of(address):
    return address.rpartition("/")[2]
