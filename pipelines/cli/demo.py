"""`smogcast demo`."""

import signal
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from .common import NowOption, resolve_now, show_progress
from .forecast import forecast


def demo(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="Where to leave it.")] = Path("smogcast-demo"),
    now: NowOption = None,
) -> None:
    """Run the whole service on a simulated town, offline. In a terminal, it then serves its console."""
    from ..demo.scenario import run_demo
    from ..settings import SETTINGS_FILE_NAME

    time = resolve_now(now)
    with show_progress() as report_progress:
        for line in run_demo(directory, time, report_progress):
            print(line, flush=True)
    print()
    forecast(now=time, config=directory / SETTINGS_FILE_NAME)
    print()
    print(f"In {directory}, try `smogcast report --out today.html`, `smogcast alerts --all` or `smogcast backtest`.")
    if sys.stdout.isatty():
        _serve_until_interrupted(directory, time)


def _serve_until_interrupted(directory: Path, now: datetime) -> None:
    from ..demo.serving import serve_demo

    with serve_demo(directory, now) as links, suppress(KeyboardInterrupt):
        print(f"\nThe console (this link signs you in, once): {links.sign_in}")
        print(f"The public site: {links.public_site}")
        print("Press Ctrl-C to stop.", flush=True)
        # Here Ctrl-C is the normal way to finish, and no interruption to report.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.pause()
