"""A join of two topics, beside a bare consumer that only drains them."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from compare import STREAMING, Settings
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from harness import (
    ABREAST,
    OUT,
    ROOT,
    Command,
    Run,
    cell,
    expect,
    heading,
    join_answer,
    measure,
    row,
    sides,
    typical,
    workload,
)

RECEIPTS = 2_000_000
EXAMPLES = ROOT / "target" / "release" / "examples"
DRAIN = EXAMPLES / "drain"

# The mock keeps 5 MiB of each.
PARTITIONS = 64

# noida-db sends all that a partition has, whatever size was asked for.
ANY_SIZE = ["receive.message.max.bytes=2000000000"]

# By default a consumer whose queue has filled fetches nothing for a second, which flatters us.
TUNED = [*ANY_SIZE, "fetch.queue.backoff.ms=2", "fetch.wait.max.ms=50"]


def build_examples() -> None:
    # With just these packages, the dependencies keep the main build's features and are not compiled again.
    packages = ["-p", "abreast-kafka", "-p", "abreast-cli"]
    subprocess.run(
        ["cargo", "build", "--release", "--locked", "--quiet", *packages, "--examples"], check=True
    )


@contextmanager
def cluster(topics: list[str], partitions: int = PARTITIONS) -> Iterator[str]:
    """The brokers of one that has these topics: that of ABREAST_TEST_KAFKA, or else librdkafka's mock."""
    if brokers := os.environ.get("ABREAST_TEST_KAFKA"):
        admin = AdminClient({"bootstrap.servers": brokers})
        for made in admin.create_topics([NewTopic(name, partitions) for name in topics]).values():
            made.result()
        try:
            yield brokers
        finally:
            for deleted in admin.delete_topics(topics).values():
                deleted.result()
    else:
        command: Command = [EXAMPLES / "mock_cluster", str(partitions), *topics]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as mock:
            assert mock.stdout
            yield mock.stdout.readline().strip()


def produce(brokers: str, topic: str, file: Path) -> None:
    """Each line is a message, keyed by its receipt."""
    producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "linger.ms": 1_000})
    with file.open("rb") as lines:
        for nth, line in enumerate(lines):
            producer.produce(topic, line.rstrip(), json.loads(line)["receipt_id"])
            if nth % 50_000 == 0:
                producer.flush()
    producer.flush()


def kafka(settings: Settings) -> None:
    build_examples()
    flags = [*STREAMING.split(), "one-to-one", "--out", str(OUT), "--threads", str(settings.threads)]
    names = [f"abreast-bench-{uuid.uuid4().hex[:8]}-{side}" for side in ("left", "right")]
    with workload("receipts-jsonl", int(RECEIPTS * settings.scale)) as folder, cluster(names) as brokers:
        for topic, file in zip(names, sides(folder), strict=True):
            produce(brokers, topic, file)
        expect(measure([ABREAST, "join", *sides(folder), *flags], []))
        answer = join_answer()
        join: Command = [ABREAST, "join", *(f"kafka://{brokers}/{name}" for name in names), *flags]
        cases: dict[str, Command] = {
            "a bare consumer": [DRAIN, brokers, ",".join(names), *ANY_SIZE],
            "the same, tuned": [DRAIN, brokers, ",".join(names), *TUNED],
            "one for each topic, tuned": [DRAIN, brokers, *names, *TUNED],
            "`abreast join`": join,
            "`abreast join --state`": [*join, "--state", OUT / "state"],
        }
        runs: dict[str, list[Run]] = {name: [] for name in cases}
        for _ in range(settings.runs):
            for name, command in cases.items():
                runs[name].append(expect(measure(command, [])))
                if command[0] == ABREAST and join_answer() != answer:
                    sys.exit(f"{name} has other rows than the join of the files")
    messages = int(next(iter(runs.values()))[0].output.split("messages: ")[1])
    seconds = {name: typical(each)[0] for name, each in runs.items()}
    heading(f"{messages:,} messages", "Time and memory", "Messages a second", "The join's rate ÷ this")
    for name, each in runs.items():
        share = seconds[name] / seconds["`abreast join`"]
        row(name, cell(each), f"{messages / seconds[name]:,.0f}", f"{share:.0%}")
