"""One table in many layouts always gives the same rows, or is refused."""

import random
from contextlib import suppress

import pytest
from support.reader_helpers import get_hourly_values, read_content
from support.table_layouts import write_random_table

from smogcast.pipelines.readers.questions import OpenQuestionsError


@pytest.mark.parametrize("seed", range(50))
def test_a_layout_gives_the_same_rows_and_a_missing_option_never_other_ones(seed):
    generator = random.Random(seed)
    table = write_random_table(generator)
    expected = pytest.approx(table.expected, rel=1e-4)
    assert get_hourly_values(read_content(table.content, **table.options)) == expected

    withheld_option = generator.choice([name for name, value in table.options.items() if value])
    other_options = {name: value for name, value in table.options.items() if name != withheld_option}
    with suppress(OpenQuestionsError):
        assert get_hourly_values(read_content(table.content, **other_options)) == expected
