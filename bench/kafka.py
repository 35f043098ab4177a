"""A join of two topics, beside a bare consumer that only drains them."""

from __future__ import annotations

import json
import os
import shutil
import signal
import socket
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
    SCRATCH,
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
PARTITIONS = 6
DRAIN = ROOT / "target" / "release" / "examples" / "drain"

# By default a consumer whose queue has filled fetches nothing for a second, which would flatter us.
TUNED = ["fetch.queue.backoff.ms=2", "fetch.wait.max.ms=50"]
SMALL_QUEUE = [*TUNED, "queued.min.messages=20000", "max.partition.fetch.bytes=262144"]


@contextmanager
def broker() -> Iterator[str]:
    """The cluster that ABREAST_TEST_KAFKA names, or else noida-db on loopback."""
    if given := os.environ.get("ABREAST_TEST_KAFKA"):
        yield given
        return
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    folder = SCRATCH / "broker"
    command: Command = [Path(sys.executable).with_name("noida-db"), "start", "--only", "kafka"]
    command = [*command, "--host", "127.0.0.1", "--kafka-port", str(port), "--data-dir", folder]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, process_group=0)
    try:
        yield f"127.0.0.1:{port}"
    finally:
        # Its launcher does not pass signals on.
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def topics(brokers: str, files: list[Path]) -> Iterator[list[str]]:
    """A topic for each file, with its lines as messages, keyed by their receipts."""
    admin = AdminClient({"bootstrap.servers": brokers, "log_level": 0})
    names = [f"abreast-bench-{uuid.uuid4().hex[:8]}" for _ in files]
    for made in admin.create_topics([NewTopic(name, PARTITIONS) for name in names]).values():
        made.result()
    try:
        producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True, "linger.ms": 100})
        for name, file in zip(names, files, strict=True):
            with file.open("rb") as lines:
                for nth, line in enumerate(lines):
                    producer.produce(name, line.rstrip(), json.loads(line)["receipt_id"])
                    if nth % 20_000 == 0:
                        producer.flush()
        producer.flush()
        yield names
    finally:
        for deleted in admin.delete_topics(names).values():
            deleted.result()


def kafka(settings: Settings) -> None:
    subprocess.run(["cargo", "build", "--release", "--locked", "--quiet", "--example", "drain"], check=True)
    flags = [*STREAMING.split(), "one-to-one", "--out", str(OUT), "--threads", str(settings.threads)]
    with (
        workload("receipts-jsonl", int(RECEIPTS * settings.scale)) as folder,
        broker() as brokers,
        topics(brokers, sides(folder)) as names,
    ):
        expect(measure([ABREAST, "join", *sides(folder), *flags], []))
        answer = join_answer()
        join: Command = [ABREAST, "join", *(f"kafka://{brokers}/{name}" for name in names), *flags]
        cases: dict[str, Command] = {
            "bare consumers, as they come": [DRAIN, brokers, *names],
            "bare consumers, without the wait": [DRAIN, brokers, *names, *TUNED],
            "the same, with small queues": [DRAIN, brokers, *names, *SMALL_QUEUE],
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
    fastest = min(typical(runs[name])[0] for name, command in cases.items() if command[0] == DRAIN)
    heading(f"{messages:,} messages", "Time and memory", "Messages a second", "Of the fastest bare consumers")
    for name, each in runs.items():
        seconds = typical(each)[0]
        row(name, cell(each), f"{messages / seconds:,.0f}", f"{fastest / seconds:.0%}")
