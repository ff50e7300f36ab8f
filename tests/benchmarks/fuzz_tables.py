"""Mutate random tables and read them, to find tracebacks and hangs.

PYTHONPATH=tests python tests/benchmarks/fuzz_tables.py CPU_SECONDS [FIRST_SEED]
"""

import random
import re
import signal
import sys
import time
import traceback
import warnings
from collections import Counter
from itertools import count

from support.reader_helpers import read_content
from support.table_layouts import write_random_table

from smogcast.models.errors import SmogcastError

TIMEOUT_CPU_SECONDS = 10
TOKENS = (
    *("", '"', "\n", "\0", "//", "-9999", "1e99", "1e400", "9" * 30, "0", "3.2#", "*", "24:00", "240230", "2024-03-31"),
    *("02:30", "1710496800000000000", "45366.5", "0 m/s", "(1/10 °C)", "Station: X", "Unit:", "time", "start", "end"),
    *("value", "flag", "NO_2", "RH", "PM10 daily", "temp", "run", "period", "hour", "lat", "name", "²", "٣", "{}", "@"),
)


def mutate_content(generator, content):
    """Return `content` with a few cells, lines or bytes replaced."""
    if generator.random() < 0.1 or not content[:3].isascii() or content.startswith(b"PK"):
        start = generator.randrange(len(content))
        return content[:start] + generator.randbytes(generator.randrange(4)) + content[start + generator.randrange(4) :]
    lines = [re.split(r"([,;\t|])", line) for line in content.decode(errors="replace").splitlines()]
    for _ in range(generator.randint(1, 5)):
        row_index = generator.randrange(min(len(lines), generator.choice([3, len(lines)])))
        cell_index = generator.randrange(0, len(lines[row_index]), 2)
        token = generator.choice(TOKENS)
        match generator.choice(["cell", "cell", "suffix", "column", "repeat", "truncate"]):
            case "cell":
                lines[row_index][cell_index] = token
            case "suffix":
                lines[row_index][cell_index] += token
            case "column":
                for line in lines[row_index:]:
                    line[min(cell_index, len(line) - 1)] = token
            case "repeat":
                lines.insert(generator.randrange(len(lines)), list(lines[row_index]))
            case _:
                del lines[row_index + 1 :]
    return "\n".join(map("".join, lines)).encode()


def raise_timeout(*_):
    raise TimeoutError(f"the reader used more than {TIMEOUT_CPU_SECONDS} CPU seconds")


def main(cpu_seconds, first_seed=0):
    warnings.simplefilter("error")
    signal.signal(signal.SIGVTALRM, raise_timeout)
    outcomes = Counter()
    for seed in count(first_seed):
        if time.process_time() > cpu_seconds:
            break
        generator = random.Random(seed)
        table = write_random_table(generator)
        for _ in range(8):
            options = {name: value for name, value in table.options.items() if generator.random() < 0.9}
            content = mutate_content(generator, table.content)
            signal.setitimer(signal.ITIMER_VIRTUAL, TIMEOUT_CPU_SECONDS)
            try:
                read_content(content, **options)
                outcomes["read"] += 1
            except SmogcastError:
                outcomes["refused"] += 1
            except KeyboardInterrupt:
                raise
            except BaseException:  # A panic in a Rust extension is no `Exception`.
                outcomes["failed"] += 1
                print(f"seed {seed}: {traceback.format_exc(limit=-3)}", flush=True)
    print(dict(outcomes))
    return 1 if outcomes["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
