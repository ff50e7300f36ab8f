"""Fuzz each feed's parsers: python tests/benchmarks/fuzz_feeds.py SECONDS [SEED [SAMPLE_FILE...]]

The loopback server's responses, and any sample files, are mutated at random. Each mutant is read as a saved file and
stored; a response is also given to its provider. A finding is an exception other than `SmogcastError`, a NumPy
warning, or a timeout.
"""

import faulthandler
import gzip
import io
import json
import os
import random
import signal
import sys
import time
import traceback
import warnings
import zipfile
from collections import Counter
from contextlib import suppress
from copy import replace
from pathlib import Path
from unittest.mock import patch

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.provider_server import API_KEY, NOW, FakeProviderServer

from smogcast.models.errors import SmogcastError
from smogcast.pipelines.feeds.check import check_feeds
from smogcast.pipelines.feeds.client import HttpClient
from smogcast.pipelines.readers.files import read_bytes
from smogcast.pipelines.readers.options import ReadOptions
from smogcast.pipelines.settings import Settings
from smogcast.state import intake
from smogcast.state.store import Store

TIMEOUT_SECONDS = 20
PROVIDER_NAMES = "eea", "gios", "openaq", "airnow", "open-meteo", "cams", "met-norway"
JSON_VALUES = (
    *(None, True, 0, -1, 1e308, 10**400, float("nan"), float("inf"), [], {}, [[]], [None], {"": None}),
    *("", "x", "1", "\0", "\ud800", "0001-01-01T00:00Z", "9999-12-31T23:59:59-23:59", "2026-03-29 02:00:00"),
)
BYTE_VALUES = b"", b"\0", b"\xff\xff\xff\x7f", b'"', b"|", b",", b"\n", b"-", b"1e999", b"9" * 30


class FuzzTimeoutError(BaseException):
    """Derives from `BaseException`, so that no handler of the product catches it."""


def raise_timeout(*_):
    raise FuzzTimeoutError


def mutate_document(value, rng):
    """Return `value` with one random part replaced, removed or repeated."""
    if not isinstance(value, dict | list) or not value or rng.random() < 0.1:
        return rng.choice(JSON_VALUES)
    key = rng.choice(list(value)) if isinstance(value, dict) else rng.randrange(len(value))
    choice = rng.random()
    if choice < 0.08:
        del value[key]
    elif choice < 0.14 and isinstance(value, list):
        value.append(value[key])
    else:
        value[key] = mutate_document(value[key], rng)
    return value


def mutate_body(body, rng):
    if body.startswith(b"\x1f\x8b") and rng.random() < 0.8:
        return gzip.compress(mutate_body(gzip.decompress(body), rng))
    if body.startswith(b"PK") and rng.random() < 0.8:
        output = io.BytesIO()
        with zipfile.ZipFile(io.BytesIO(body)) as source, zipfile.ZipFile(output, "w") as target:
            for name in source.namelist():
                target.writestr(name, mutate_body(source.read(name), rng))
        return output.getvalue()
    if body.startswith((b"{", b"[")) and rng.random() < 0.9:
        return json.dumps(mutate_document(json.loads(body), rng)).encode()
    data = bytearray(body)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(min(len(data), rng.choice([200, len(data)])) + 1)
        replacement = rng.choice([*BYTE_VALUES, rng.randbytes(1)])
        data[start : start + rng.choice([len(replacement)] * 3 + [rng.randint(0, 9)])] = replacement
    return bytes(data)


def record_responses(settings):
    """Return the responses that a check of the feed receives, by URL."""
    responses = {}
    fetch = HttpClient.fetch

    def fetch_and_record(http, url, *arguments, **options):
        responses[url] = fetch(http, url, *arguments, **options)
        return responses[url]

    with patch.object(HttpClient, "fetch", fetch_and_record):
        (result,) = check_feeds(settings, NOW)
    assert not result.error, result
    return responses


def replay_responses(settings, responses):
    def fetch_recorded(http, url, *_, **__):
        return responses[url]

    with patch.object(HttpClient, "fetch", fetch_recorded):
        check_feeds(settings, NOW)


def read_and_store(body):
    with suppress(SmogcastError):
        readings = read_bytes(body, "reply", ReadOptions(near=(52.1, 5.1)))
        with Store() as store:
            intake.ingest_readings(store, readings, "reply", NOW)


def list_targets(sample_paths):
    """Return `(label, body, settings, responses, url)`; the last three are None for a file."""
    targets = [(path.name, path.read_bytes(), None, None, None) for path in sample_paths]
    with FakeProviderServer(NOW, days=5) as server:
        targets.append(("openaq archive", server.handle_openaq_archive({}, {}, "100", "20260710"), None, None, None))
        for name in PROVIDER_NAMES:
            feed = {"provider": name, "url": server.url, "near": server.centre, "contact": "me@example.org"}
            settings = Settings(feeds=[feed], store="absent.db")
            responses = record_responses(settings)
            targets += [(name, response.body, settings, responses, url) for url, response in responses.items()]
    return targets


def main(seconds, seed, sample_paths):
    os.environ["OPENAQ_API_KEY"] = API_KEY
    faulthandler.enable()
    warnings.simplefilter("error", RuntimeWarning)
    signal.signal(signal.SIGALRM, raise_timeout)
    targets = list_targets(sample_paths)
    case_counts = Counter()
    findings = {}
    deadline = time.process_time() + seconds
    while time.process_time() < deadline:
        case_seed = f"{seed} {case_counts.total()}"
        rng = random.Random(case_seed)
        label, body, settings, responses, url = rng.choice(targets)
        mutant = mutate_body(body, rng)
        case_counts[label] += 1
        signal.alarm(TIMEOUT_SECONDS)
        try:
            read_and_store(mutant)
            if responses:
                replay_responses(settings, responses | {url: replace(responses[url], body=mutant)})
        except (Exception, FuzzTimeoutError) as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if ".venv" not in frame.filename]
            location = f"{type(error).__name__} at {frames[-1].filename}:{frames[-1].lineno}"
            if location not in findings:
                findings[location] = case_seed
                print(f"{label}, case {case_seed}: {location}: {error!a:.120}", flush=True)
        signal.alarm(0)
    print(f"{case_counts.total():,} cases, {len(findings)} findings: {dict(case_counts)}")
    return 1 if findings else 0


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0, list(map(Path, sys.argv[3:]))))
