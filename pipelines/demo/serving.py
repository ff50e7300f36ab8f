"""The last part of the demo: its console and public site, on loopback."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from ...models.hours import to_hour, to_time
from ...state.store import Store
from .. import accounts, settings
from ..web.serving import start_web_processes
from .scenario import DEMO_USER

LOOPBACK_ADDRESS = "127.0.0.1"


class DemoLinks(NamedTuple):
    sign_in: str
    public_site: str


@contextmanager
def serve_demo(directory: Path, now: datetime) -> Iterator[DemoLinks]:
    """Serve the demo in `directory` on two free ports. Its clock runs from `now` until the end of that hour.

    No further readings arrive, so a clock that ran on would soon make every forecast stale.
    """
    demo_settings = settings.load(directory / settings.SETTINGS_FILE_NAME)
    with socket.create_server((LOOPBACK_ADDRESS, 0)) as first, socket.create_server((LOOPBACK_ADDRESS, 0)) as second:
        console_port = first.getsockname()[1]
        public_port = second.getsockname()[1]
    changes = {
        "http": demo_settings.http.model_copy(update={"port": console_port}),
        "public": demo_settings.public.model_copy(update={"port": public_port}),
    }
    with Store(demo_settings.store) as store:
        secret = accounts.create_sign_in_secret(store, DEMO_USER, now)
    started_at = time.monotonic()
    last_time = max(to_time(to_hour(now) + 1) - timedelta(seconds=1), now)

    def get_time() -> datetime:
        return min(now + timedelta(seconds=time.monotonic() - started_at), last_time)

    with start_web_processes(demo_settings.model_copy(update=changes), get_time):
        yield DemoLinks(
            f"http://{LOOPBACK_ADDRESS}:{console_port}/console/sign-in?link={secret}",
            f"http://{LOOPBACK_ADDRESS}:{public_port}/",
        )
