"""Our parsers and our hash table beside the libraries that could take their place."""

from __future__ import annotations

import subprocess

from compare import Settings
from harness import ROOT

# Each benchmark's package and name, and how many records or operations it times.
BENCHMARKS = [("abreast-format", "parsers", 1_000_000), ("abreast-core", "hash_index", 5_000_000)]


def against_libraries(settings: Settings) -> None:
    for package, name, size in BENCHMARKS:
        print(flush=True)
        bench = ["cargo", "bench", "--quiet", "--locked", "-p", package, "--bench", name, "--"]
        subprocess.run([*bench, str(int(size * settings.scale)), str(settings.runs)], cwd=ROOT, check=True)
