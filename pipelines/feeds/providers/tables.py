"""Any table that `smogcast read` can read, from a URL or a directory."""

import os
import re
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from pathlib import PurePosixPath
from urllib.parse import quote, urlsplit

from ....state.readings import Readings
from ...readers.files import read_bytes, read_file
from ..errors import FatalFeedError
from ..provider import Provider, Task

SECRET_PLACEHOLDER_PATTERN = re.compile(r"\$\{(\w+)\}")


class Tables(Provider):
    setting_keys = "url", "folder", "read", "forecast"

    def recent(self, since: int) -> Iterator[Task]:
        if self.feed.url:
            yield Task("the table", partial(self._fetch_table, self.feed.url))
        elif self.feed.folder:
            yield from self.create_file_tasks(partial(read_file, options=self.feed.read))
        else:
            raise FatalFeedError("the feed needs a `url` or a `folder`")

    def _fetch_table(self, url_template: str) -> Readings | None:
        """Download the table, with each `${NAME}` in `url_template` replaced by that environment variable."""
        for variable_name in SECRET_PLACEHOLDER_PATTERN.findall(url_template):
            if variable_name not in os.environ:
                raise FatalFeedError(f"`url` needs the environment variable {variable_name}")
            self.http.secrets.append(os.environ[variable_name])
        url = SECRET_PLACEHOLDER_PATTERN.sub(lambda match: quote(os.environ[match[1]], safe=""), url_template)
        response = self.http.fetch(url, if_changed=True)
        if response.status_code == 304:
            return None
        # An unchanged table holds nothing new. Read again, its rows from the future would pass as measurements.
        body_digest = sha256(response.body).hexdigest()
        digest_key = f"table {self.settings_digest}"
        if self.checkpoints.get(digest_key) == body_digest:
            return None
        self.checkpoints[digest_key] = body_digest
        file_name = PurePosixPath(urlsplit(url_template).path).name or "table"
        return read_bytes(response.body, file_name, self.feed.read)
