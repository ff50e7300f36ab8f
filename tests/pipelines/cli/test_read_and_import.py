"""`smogcast read` and `smogcast import`."""

import zipfile
from pathlib import Path

import pytest

from smogcast.pipelines.cli import main

TABLE = "Date,Station,NO2 (ppb),PM10,Memo\n2024-01-31 14:00,A,20,-999,ok\n2024-01-31 15:00,A,10,30.5,\nEnd of data\n"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    Path("table.csv").write_text(TABLE)

    def run_main(command_line):
        with pytest.raises(SystemExit) as exit_info:
            main(command_line.split())
        return exit_info.value.code, *capfd.readouterr()

    return run_main


def test_read_prints_tidy_rows_and_needs_no_settings(run_command):
    exit_code, stdout, stderr = run_command("read table.csv --clock UTC+1 --stamp end")
    assert exit_code == 0
    assert stdout.splitlines() == [
        "time,station,variable,value",
        "2024-01-31T12:00:00Z,A,no2,38.25",
        "2024-01-31T12:00:00Z,A,pm10,",
        "2024-01-31T13:00:00Z,A,no2,19.125",
        "2024-01-31T13:00:00Z,A,pm10,30.5",
    ]
    assert "Converted 2 values of NO2" in stderr
    assert [path.name for path in Path().iterdir()] == ["table.csv"]


@pytest.mark.parametrize(
    "text",
    [
        'time,station,variable,value\n2024-01-31T12:00:00Z,"\'=1+1, x",pm10,-0.4\n',
        "time,station,variable,value\n2024-01-31,A,pm10,51\n",
        "time,station,variable,value\n2024-01-31T00:00:00Z,A,pm10,40\n2024-01-31,A,pm10,51\n",
        "time,station,variable,value\n2024-01-31T12:00:00Z,A,pm10,40\n2024-01-31,A,pm10,51\n",
        "time,station,variable,value,run,available\n"
        "2024-01-31T12:00:00Z,A,temperature,4,2024-01-30T00:00:00Z,2024-01-30T05:00:00Z\n",
        "station,name,latitude,longitude,type,zone\nA,Park,52.1,-5.2,traffic,North\n",
    ],
)
def test_read_output_round_trips(run_command, text):
    Path("tidy.csv").write_text(text)
    assert run_command("read tidy.csv")[1] == text


def test_import_prints_a_summary_and_is_idempotent(run_command):
    Path("smogcast.toml").write_text('[files]\nclock = "UTC"\nstamp = "end"\n')
    exit_code, stdout, _ = run_command("import table.csv --clock UTC+1")
    assert exit_code == 0
    for expected in (
        "table.csv: 4 new, 0 revised, 0 unchanged",
        "Read 4 hourly values of NO2, PM10 at A, 2024-01-31T12:00:00Z to 2024-01-31T13:00:00Z.",
        "Converted 2 values of NO2 from ppb",
        "Flagged 1 value as a missing-value code",
        "such as footers: line 4",
        "Skipped, as no measurement that smogcast uses: 'Memo'",
        "New to the store: 'A'",
    ):
        assert expected in stdout
    store_bytes = Path("smogcast.db").read_bytes()
    assert "0 new, 0 revised, 4 unchanged" in run_command("import table.csv --clock UTC+1")[1]
    assert Path("smogcast.db").read_bytes() == store_bytes


def test_import_continues_after_a_rejected_file(run_command):
    Path("smogcast.toml").touch()
    with zipfile.ZipFile("both.zip", "w") as archive:
        archive.writestr("bad.csv", TABLE.replace("30.5", "x"))
        archive.writestr("good.csv", TABLE)
    exit_code, stdout, stderr = run_command("import absent.csv both.zip --clock UTC --stamp end")
    assert exit_code == 1
    assert "absent.csv: cannot be opened" in stderr
    assert "both.zip/bad.csv, line 3, column 'PM10'" in stderr
    assert "both.zip/good.csv: 4 new" in stdout


@pytest.mark.parametrize(
    ("option", "remedy"),
    [
        ("--clock rome", "Did you mean Europe/Rome?"),
        ("--clock CET", "UTC+1 if the clock ignores summer time"),
        ("--stamp middle", "'start' or 'end'"),
        ("--encoding hex", "cp1252"),
        ("--column PM10", "HEADING=MEANING"),
        ("--unit mg/m", "write ug/m3"),
        ("--unit pm1O=mg/m3", "no variable"),
        ("--unit pm10=ppb", "cannot be converted"),
        ("--column Memo=skipp", "Did you mean skip?"),
        ("--column Memo=site", "Did you mean station?"),
        ("--rename 8=pm1O", "Did you mean pm10?"),
        ("--scale co=0", "positive factor"),
        ("--near 52", "LAT,LON"),
        ("--run noon", "2024-03-04T08:00:00Z"),
    ],
)
def test_an_invalid_option_is_named_in_the_error(run_command, option, remedy):
    exit_code, _, stderr = run_command(f"read table.csv {option}")
    assert exit_code == 2 and f"'{option.split()[0]}': " in stderr and remedy in stderr and stderr.count("\n") == 1


def test_messages_name_options_as_flags(run_command):
    Path("bare.csv").write_text("Date;NO2\n2024-01-31 14:00;20\n")
    _, _, stderr = run_command("read bare.csv")
    assert [word for word in stderr.split() if word.startswith("--")] == ["--clock", "--stamp", "--unit"]
    Path("ambiguous.csv").write_text("Date;PM10\n01/02/2024 14:00;20\n")
    assert "--date-order dmy (or mdy or ymd)" in run_command("read ambiguous.csv")[2]
