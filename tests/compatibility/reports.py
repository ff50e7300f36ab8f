"""The files and CSV columns that `smogcast backtest` and `smogcast analyze` write for a simulated network."""

import csv
from datetime import UTC, datetime

from .comparison import to_name_set
from .harness import run_command
from .simulation import simulate_network, write_table

REPORT_COMMANDS = (
    "backtest --from 2024-02-01 --to 2024-02-03",
    "analyze km --stations north,south",
    "analyze eof",
    "analyze distribution --stations north",
    "analyze lags --stations north --from 2024-01-10",
    "analyze analogues --stations north",
)


def observe_report_files(directory, commands=REPORT_COMMANDS):
    """Return, for each command, the names of its output files and the columns of those that are CSV."""
    end_time = datetime(2024, 2, 9, tzinfo=UTC)
    readings, weather, _ = simulate_network(end_time, day_count=60)
    write_table(readings[readings["time"] < end_time], directory / "readings.csv")
    write_table(weather[weather["time"] < end_time], directory / "weather.csv")
    stations = "station,latitude,longitude,type\nnorth,50.08,19.94,background\nsouth,50.02,19.95,traffic\n"
    (directory / "stations.csv").write_text(stations)
    input_paths = sorted(directory.glob("*.csv"))

    reports = {}
    for index, command in enumerate(commands):
        output_directory = directory / f"report-{index}"
        run_command(*command.split(), *input_paths, "--out", output_directory, directory=directory)
        reports[command] = {path.name: read_csv_columns(path) for path in output_directory.iterdir()}
    return reports


def read_csv_columns(path):
    if path.suffix != ".csv":
        return {}
    with path.open(encoding="utf-8-sig", newline="") as file:
        return to_name_set(next(csv.reader(file), []))
