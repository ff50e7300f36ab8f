"""The line protocol, read back from a real InfluxDB."""

import random

import numpy as np
from support.servers import query_influx

from smogcast.models.core.metric_table import MetricTable
from smogcast.state.influx.lines import sanitise_tag, to_line_protocol
from smogcast.state.influx.writer import InfluxConnection


def write_and_query(influxd, table):
    settings = influxd.make_settings()
    with InfluxConnection(settings) as influx:
        influx.write_tables([table])
    return sorted(query_influx(settings, f"SELECT * FROM {table.name} GROUP BY *"), key=lambda row: row["time"])


def test_arbitrary_text_round_trips(influxd):
    generator = random.Random(1)
    texts = ["".join(generator.choices("a ,=\"'\\\n\r\t#$/;é中🌫", k=generator.randint(0, 6))) for _ in range(500)]
    texts += ["x" * 100_000, "a\nevil value=1"]
    rows = write_and_query(
        influxd, MetricTable("m", {"id": tuple(texts)}, {"text": np.array(texts)}, np.arange(len(texts)))
    )
    assert [row["id"] for row in rows] == list(map(sanitise_tag, texts))
    assert [row["text"] for row in rows] == [text[:1000].translate({9: 32, 10: 32, 13: 32}) for text in texts]
    assert all(sanitise_tag(text) == text for text in texts[:500] if text and text.isprintable() and "\\" not in text)
    assert not any("\\" in row["id"] for row in rows)


def test_numbers_round_trip_exactly(influxd):
    generator = np.random.default_rng(1)
    wide = generator.standard_normal(500) * 10.0 ** generator.integers(-30, 30, 500)
    fields = {"wide": wide, "short": wide.astype(np.float32), "whole": np.arange(500) * 10**7, "a b": wide > 0}
    rows = write_and_query(influxd, MetricTable("m", {}, fields, np.arange(500) - 9))
    for key, values in fields.items():
        assert np.array_equal(np.array([row[key] for row in rows], values.dtype), values)
    assert [row["time"] for row in rows] == list(range(-9 * 3600, 491 * 3600, 3600))


def test_non_finite_values_are_omitted():
    fields = {"a": np.array([1, np.nan, np.inf]), "b": np.array([np.nan, 2.5, np.nan], np.float32)}
    assert (
        to_line_protocol(MetricTable("m", {"k": ("x", "y", "z")}, fields, np.arange(3)))
        == b"m,k=x a=1 0\nm,k=y b=2.5 3600\n"
    )
    assert to_line_protocol(MetricTable("m", {"k": ()}, {"a": np.empty(0)}, np.empty(0))) == b""
