"""Time and peak memory: python tests/benchmarks/speed.py [peers | TOPIC | commands | scale | year]...

`peers` runs every TOPIC in peers/. `commands` and some topics need the benchmark data beside the checkout. With no
argument everything but `year` runs.
"""

import logging
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).parent
sys.path.insert(0, str(BENCHMARK_DIRECTORY.parent))


def read_memory_megabytes(field="VmHWM"):
    """Return this process's peak resident memory in MB, or with `VmRSS` its current resident memory."""
    line = next(line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024


def run_in_subprocess(function, *arguments):
    """Call `function` in a new process, so that its memory is measured in isolation."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), logging.disable, [logging.WARNING]) as pool:
        return pool.submit(function, *arguments).result()


def measure_call(function):
    """Return the result, the shortest time of up to five runs, and the MB of memory that the first run added."""
    Path("/proc/self/clear_refs").write_text("5")
    before = read_memory_megabytes("VmRSS")
    times = []
    peaks = []
    while len(times) < 5 and sum(times) < 3:
        started = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - started)
        peaks.append(read_memory_megabytes())
    return result, min(times), peaks[0] - before


def format_duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row("---", *["--:"] * (len(names) - 1))


def compare_with_peers(topic):
    for name, run_smogcast, run_peer, check_agreement, target in import_module(f"peers.{topic}").generate_cases():
        result, seconds, memory = measure_call(run_smogcast)
        peer_result, peer_seconds, peer_memory = measure_call(run_peer)
        ratio = f"{peer_seconds / seconds:.1f}x"
        if not check_agreement(result, peer_result):
            ratio += ", RESULTS DIFFER"
        print_row(
            name,
            format_duration(seconds),
            format_duration(peer_seconds),
            ratio,
            f"{target}x",
            f"{memory:.0f} / {peer_memory:.0f}",
        )


if __name__ == "__main__":
    topics = sorted(path.stem for path in BENCHMARK_DIRECTORY.glob("peers/*.py"))
    requested = sys.argv[1:] or ["peers", "commands", "scale"]
    selected_topics = [topic for topic in topics if topic in requested or "peers" in requested]
    if selected_topics:
        print_header("Work", "smogcast", "Peer", "Ratio", "Target", "Added MB, ours / peer")
    for topic in selected_topics:
        run_in_subprocess(compare_with_peers, topic)
    for part in (part for part in ("commands", "scale", "year") if part in requested):
        logging.disable(logging.WARNING)
        import_module("service_speed").BENCHMARKS[part]()
    print(f"\n{os.cpu_count()} cores, Python {sys.version.split()[0]}")
