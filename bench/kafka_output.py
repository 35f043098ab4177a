"""A join of two files that writes its rows to topics, beside a bare producer that sends the same messages."""

from __future__ import annotations

import statistics
import sys
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from compare import STREAMING, Settings
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from harness import ABREAST, OUT, Command, Run, cell, expect, heading, measure, row, sides, typical, workload
from kafka import ANY_SIZE, EXAMPLES, PARTITIONS, build_examples, cluster

RECEIPTS = 1_000_000
KINDS = ("matched", "pending", "orphaned", "late", "rejected")
TIMEOUT_SECONDS = 60

# The mock keeps 5 MiB of each partition, which is the rows of more receipts than this.
RECEIPTS_PER_PARTITION = 8_000

# Those that abreast gives its producer, in crates/abreast-kafka/src/output/producer.rs.
PROPERTIES = [
    "partitioner=murmur2_random",
    "queue.buffering.max.kbytes=16384",
    "message.max.bytes=1000000000",
    "enable.idempotence=true",
    "delivery.report.only.error=false",
]


class Message(NamedTuple):
    key: bytes
    kind: bytes
    row_id: bytes
    value: bytes


@dataclass(frozen=True)
class Topics:
    """One topic for each kind of row."""

    brokers: str
    prefix: str
    partition_count: int

    def address(self) -> str:
        return f"kafka://{self.brokers}/{self.prefix}"

    def partitions(self) -> list[TopicPartition]:
        numbers = range(self.partition_count)
        return [
            TopicPartition(f"{self.prefix}.{kind}", nth, OFFSET_BEGINNING)
            for kind in KINDS
            for nth in numbers
        ]

    @contextmanager
    def consumer(self) -> Iterator[Consumer]:
        consumer = Consumer(
            {
                "bootstrap.servers": self.brokers,
                "group.id": self.prefix,
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "fetch.queue.backoff.ms": 2,
                **dict(setting.split("=") for setting in ANY_SIZE),
            }
        )
        try:
            yield consumer
        finally:
            consumer.close()

    def offsets_used(self) -> int:
        """The number of messages so far, and of any markers that transactions have left."""
        with self.consumer() as consumer:
            return sum(consumer.get_watermark_offsets(each, TIMEOUT_SECONDS)[1] for each in self.partitions())

    def messages(self) -> Iterator[Message]:
        unfinished = len(self.partitions())
        with self.consumer() as consumer:
            consumer.assign(self.partitions())
            while unfinished:
                message = consumer.poll(TIMEOUT_SECONDS)
                if message is None:
                    sys.exit("the brokers have stopped sending the rows back")
                if error := message.error():
                    if error.code() != KafkaError._PARTITION_EOF:
                        sys.exit(f"the rows cannot be read back: {error}")
                    unfinished -= 1
                    continue
                key, topic, value = message.key(), message.topic(), message.value()
                row_id = dict(message.headers() or [])["abreast-row-id"]
                assert key and topic and value and isinstance(row_id, bytes)
                yield Message(key, topic.rpartition(".")[2].encode(), row_id, value)


@contextmanager
def empty_topics(partition_count: int = PARTITIONS) -> Iterator[Topics]:
    prefix = f"abreast-bench-{uuid.uuid4().hex[:8]}"
    with cluster([f"{prefix}.{kind}" for kind in KINDS], partition_count) as brokers:
        yield Topics(brokers, prefix, partition_count)


def record_messages(join: Command, receipts: int, path: Path) -> int:
    """Writes the join's messages to a file for the bare producer, and returns their number."""
    with empty_topics(receipts // RECEIPTS_PER_PARTITION + 1) as topics:
        expect(measure([*join, "--out", topics.address()], []))
        # They come back a partition at a time. Sorting by key mixes the partitions, as the join does.
        messages = sorted(topics.messages())
    expect(measure([*join, "--out", OUT, "--format", "jsonl"], []))
    rows = [line for file in OUT.glob("*.jsonl") for line in file.read_bytes().splitlines()]
    if sorted(message.value for message in messages) != sorted(rows):
        sys.exit("the topics have other rows than the files")
    with path.open("wb") as file:
        file.writelines(b"\t".join(message) + b"\n" for message in messages)
    return len(messages)


def cases(join: Command, recorded: Path, topics: Topics) -> dict[str, Command]:
    fill: Command = [EXAMPLES / "fill", topics.brokers, topics.prefix, recorded, *PROPERTIES]
    return {
        "a bare producer": fill,
        "the same, in a transaction": [*fill, f"transactional.id={topics.prefix}"],
        "`abreast join`": [*join, "--out", topics.address()],
        "`abreast join --state`": [*join, "--out", topics.address(), "--state", OUT / "state"],
    }


def kafka_output(settings: Settings) -> None:
    build_examples()
    receipts = int(RECEIPTS * settings.scale)
    flags = [*STREAMING.split(), "one-to-one", "--threads", str(settings.threads)]
    runs: dict[str, list[Run]] = defaultdict(list)
    with workload("receipts", receipts) as folder:
        join: Command = [ABREAST, "join", *sides(folder), *flags]
        recorded = folder / "messages.tsv"
        messages = record_messages(join, receipts, recorded)
        for _ in range(settings.runs):
            with empty_topics() as topics:
                for name, command in cases(join, recorded, topics).items():
                    offsets_before = topics.offsets_used()
                    runs[name].append(expect(measure(command, [folder])))
                    if topics.offsets_used() - offsets_before < messages:
                        sys.exit(f"{name} has not delivered every message")
            to_files = measure([*join, "--out", OUT, "--format", "jsonl"], [folder])
            runs["the join to files of JSON Lines"].append(expect(to_files))
    seconds = {name: typical(each)[0] for name, each in runs.items()}
    heading(f"{messages:,} rows", "Time and memory", "User CPU", "Rows a second", "The join's rate ÷ this")
    for name, each in runs.items():
        cpu_seconds = statistics.median(run.user_seconds for run in each)
        share = seconds[name] / seconds["`abreast join`"]
        row(name, cell(each), f"{cpu_seconds:.2f} s", f"{messages / seconds[name]:,.0f}", f"{share:.0%}")
