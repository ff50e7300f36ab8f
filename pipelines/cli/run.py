"""`smogcast run`."""

import logging
import sys
from contextlib import closing
from enum import StrEnum
from typing import Annotated

import typer

from .common import ConfigOption, NowOption, show_progress


class Runner(StrEnum):
    local = "local"
    flink = "flink"


def run(
    context: typer.Context,
    once: Annotated[bool, typer.Option("--once", help="Do one tick and stop.")] = False,
    now: NowOption = None,
    runner: Annotated[Runner, typer.Option(help="With flink, any further options go to Beam.")] = Runner.local,
    config: ConfigOption = None,
) -> None:
    """Run the service: a forecast every hour."""
    from ..feeds.registry import check_feed_providers
    from ..settings import load

    if now and not once:
        context.fail("--now sets the clock for one tick. Add --once.")
    if context.args and runner is Runner.local:
        context.fail(f"No such option: {context.args[0]}")
    settings = load(config)
    check_feed_providers(settings)

    from ...models.hours import to_hour
    from ...state.store import acquire_writer_lock
    from ..beam.engine import LocalEngine
    from ..service import rehearsal
    from ..service.tick import Service

    if now and to_hour(now) == to_hour(rehearsal.get_system_time()):
        now = None  # An hour is issued only once, so a rehearsal of this one would displace the real issue.
    if not once or sys.stderr.isatty():  # cron mails whatever is printed
        logging.getLogger("smogcast").setLevel(logging.INFO)
    with acquire_writer_lock(settings.store):
        settings, time = rehearsal.resolve_clock(settings, now)
        rehearsal.record_clock_source(settings, "simulated" if rehearsal.is_rehearsal(now) else "system")
        if runner is Runner.flink:
            from ..beam.flink.engine import FlinkEngine

            engine = FlinkEngine(settings.cluster, settings.folder, context.args)
        else:
            engine = LocalEngine(train_in_subprocess=not once)
        with closing(engine), show_progress() as report_progress:
            service = Service(settings, engine, report_progress)
            if once:
                service.run_once(time)
            else:
                from ..service.daemon import run_daemon

                run_daemon(service)
