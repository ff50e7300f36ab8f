"""The HTTP client of all providers, with timeouts, size limits, retries and rate limits."""

import asyncio
import hashlib
import time
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, quote_plus

import httpx
import tenacity

from ...models.errors import InputError, UnavailableError
from ...state.feeds import FeedCheckpoints
from ..request_log import suppress_request_log
from .errors import FatalFeedError, PollDeadlineError, TransientFeedError
from .poll_state import PollState

MAX_RESPONSE_BYTES = 64 * 2**20
MAX_REDIRECTS = 5
TOTAL_TIMEOUT_FACTOR = 6
"""The timeout of a whole response, as a multiple of the idle timeout."""
INITIAL_BACKOFF_SECONDS = 1.0
MAX_ATTEMPTS = 3
MAX_THROTTLED_ATTEMPTS = 7
"""Seven attempts span a minute, which is the window of most providers' rate limits."""
MAX_WAIT_SECONDS = 120
CONDITIONAL_HEADERS = {"ETag": "If-None-Match", "Last-Modified": "If-Modified-Since"}
"""The request header that returns each cache validator to the server."""

_get_ssl_context = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class HttpResponse:
    status_code: int
    headers: httpx.Headers
    body: bytes


class HttpClient:
    """The connection of one feed, for use in one thread.

    Args:
        timeout_seconds: The idle timeout of a request.
        rate_limits: The provider's limits, as (call count, window in seconds).
        poll_state: Supplies the deadline and the stop event, and receives the time of each response.
        checkpoints: Stores the cache validators of conditional requests.
        cache_scope: A digest of the feed's settings. A cache validator applies only while this is unchanged.
    """

    def __init__(
        self,
        timeout_seconds: float,
        rate_limits: Sequence[tuple[int, float]],
        poll_state: PollState,
        checkpoints: FeedCheckpoints,
        cache_scope: str,
    ) -> None:
        self.timeout_seconds = timeout_seconds
        self.rate_limits = rate_limits
        self.poll_state = poll_state
        self.checkpoints = checkpoints
        self.cache_scope = cache_scope
        self.secrets: list[str] = []
        self.user_agent = f"smogcast/{version('smogcast')}"
        self._call_times: deque[float] = deque(maxlen=max((max_calls for max_calls, _ in rate_limits), default=0))
        self._call_times_by_endpoint: dict[str, deque[float]] = {}
        self._next_request_at = 0.0
        # Only task cancellation bounds the total time: a server that trickles bytes never reaches a socket timeout.
        self._runner = asyncio.Runner()
        headers = {"User-Agent": self.user_agent, "Accept-Encoding": "gzip"}
        self._http = httpx.AsyncClient(headers=headers, verify=_get_ssl_context())

    def close(self) -> None:
        self._runner.run(self._http.aclose())
        self._runner.close()

    def redact_secrets(self, text: str) -> str:
        """Replace the feed's secrets in `text`, plain or URL-encoded. A server may echo them."""
        for secret in filter(None, self.secrets):
            for encoded_secret in secret, quote(secret, safe=""), quote_plus(secret):
                text = text.replace(encoded_secret, "***")
        return text

    def fetch(
        self,
        url: str,
        params: dict[str, Any] | None = None,
        *,
        headers: dict[str, str] | None = None,
        json_body: Any = None,
        accepted_statuses: Collection[int] = (),
        if_changed: bool = False,
        call_count: int = 1,
        is_slow: bool = False,
    ) -> HttpResponse:
        """GET `url`, or POST `json_body` to it, and retry after transient errors.

        Args:
            accepted_statuses: Error statuses for which the response is returned.
            if_changed: Send a conditional request, which returns 304 if the last stored response is current.
            call_count: The number of calls that this request counts as under the rate limits.
            is_slow: The server builds the response on demand, so multiply the timeouts by `TOTAL_TIMEOUT_FACTOR`.

        Raises:
            FatalFeedError: Further requests would fail too, or the deadline has passed.
            UnavailableError: This request failed.
            InputError: The response is too large, or has an unsupported encoding.
        """
        idle_timeout = self.timeout_seconds * TOTAL_TIMEOUT_FACTOR if is_slow else self.timeout_seconds
        method = "GET" if json_body is None else "POST"
        try:
            request = self._http.build_request(
                method, url, params=params, headers=headers, json=json_body, timeout=idle_timeout
            )
        except httpx.InvalidURL, UnicodeError:
            raise FatalFeedError("the URL or the key has characters that HTTP does not allow; check both") from None
        validators_key = f"validators {compute_digest(self.cache_scope, request.url)}"
        if if_changed:
            request.headers.update(self.checkpoints.get(validators_key, {}))

        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientFeedError),
            stop=_has_exhausted_attempts,
            wait=_compute_backoff_seconds,
            sleep=self.sleep_within_deadline,
            reraise=True,
        )
        try:
            response = retrying(self._attempt_request, request, {304, *accepted_statuses}, call_count, idle_timeout)
        except TransientFeedError as error:
            error_class = FatalFeedError if error.is_throttled else UnavailableError
            raise error_class(str(error)) from None

        if if_changed and response.status_code < 300:
            self.checkpoints[validators_key] = {
                request_header: response.headers[response_header]
                for response_header, request_header in CONDITIONAL_HEADERS.items()
                if response_header in response.headers
            }
        return response

    def sleep_within_deadline(self, seconds: float) -> None:
        """Sleep, or raise `FatalFeedError` if `seconds` exceeds `MAX_WAIT_SECONDS` or the session must end first."""
        if seconds > MAX_WAIT_SECONDS:
            raise FatalFeedError(f"the provider's rate limit allows no request for {seconds / 60:.0f} minutes")
        seconds = max(seconds, 0)
        if time.monotonic() + seconds >= self.poll_state.deadline or self.poll_state.stop_event.wait(seconds):
            raise PollDeadlineError("the poll reached its deadline; the remaining downloads follow later")

    def wait_for_endpoint(self, endpoint: str, max_calls: int, window_seconds: float) -> None:
        """Sleep until a rate limit that applies to `endpoint` alone allows another call, and count that call."""
        call_times = self._call_times_by_endpoint.setdefault(endpoint, deque(maxlen=max_calls))
        if len(call_times) == max_calls:
            self.sleep_within_deadline(call_times[0] + window_seconds - time.monotonic())
        call_times.append(time.monotonic())

    def _attempt_request(
        self, request: httpx.Request, accepted_statuses: Collection[int], call_count: int, idle_timeout: float
    ) -> HttpResponse:
        """Send `request` once. Raise `TransientFeedError` if it should be retried."""
        self._wait_for_rate_limits(call_count)
        response = self._send_with_timeout(request, idle_timeout)
        retry_after_seconds = _parse_retry_after(response.headers)
        status_code = response.status_code
        if status_code < 300 or status_code in accepted_statuses:
            self.poll_state.last_response_at = time.monotonic()
            self._next_request_at = self.poll_state.last_response_at + retry_after_seconds
            return response

        message = f"{request.url.host} answered {status_code}"
        body_text = self.redact_secrets(response.body[:4096].decode(errors="replace"))
        excerpt = " ".join(body_text.split())[:160]
        if excerpt and not excerpt.startswith("<"):  # an HTML error page adds nothing
            message += f" {excerpt!r}"
        if status_code == 401 or (status_code == 403 and self.secrets):
            raise FatalFeedError(f"{message}; check the key")
        if status_code in (408, 429) or status_code >= 500:
            raise TransientFeedError(message, is_throttled=status_code == 429, retry_after_seconds=retry_after_seconds)
        raise UnavailableError(message)

    def _send_with_timeout(self, request: httpx.Request, idle_timeout: float) -> HttpResponse:
        """Send `request`, and translate httpx's exceptions, whose messages may hold secrets."""
        host = request.url.host
        self.sleep_within_deadline(0)
        total_timeout = min(idle_timeout * TOTAL_TIMEOUT_FACTOR, self.poll_state.deadline - time.monotonic())
        try:
            return self._runner.run(asyncio.wait_for(self._send_following_redirects(request), total_timeout))
        except TimeoutError, httpx.TimeoutException:
            raise UnavailableError(
                f"the request to {host} timed out (timeout={self.timeout_seconds:g} s); "
                "if it is always slow, increase `timeout` under [[feeds]]"
            ) from None
        except httpx.ConnectError as error:
            message = f"cannot reach {host} ({error}); check the network and `url`"
            raise TransientFeedError(self.redact_secrets(message)) from None
        except httpx.LocalProtocolError, httpx.UnsupportedProtocol:
            raise FatalFeedError("the URL or the key cannot be sent over HTTP; check both") from None
        except httpx.HTTPError:
            raise TransientFeedError(f"the response from {host} was truncated or malformed") from None

    async def _send_following_redirects(self, request: httpx.Request) -> HttpResponse:
        # httpx's own redirect handling reads bodies without a size limit, and forwards a key to any host.
        for _ in range(MAX_REDIRECTS + 1):
            with suppress_request_log():
                response = await self._http.send(request, stream=True)
            redirect = response.next_request
            try:
                if redirect is None:
                    return HttpResponse(response.status_code, response.headers, await _read_body(response))
            finally:
                await response.aclose()
            is_same_origin = (redirect.url.scheme, redirect.url.netloc) == (request.url.scheme, request.url.netloc)
            if self.secrets and not is_same_origin:
                raise FatalFeedError(
                    f"{request.url.host} redirects to another server, which is not sent the key; update `url`"
                )
            request = redirect
        raise UnavailableError(f"{request.url.host} redirects more than {MAX_REDIRECTS} times; check `url`")

    def _wait_for_rate_limits(self, call_count: int) -> None:
        for _ in range(call_count):
            window_ends = [
                self._call_times[-max_calls] + window_seconds
                for max_calls, window_seconds in self.rate_limits
                if len(self._call_times) >= max_calls
            ]
            self.sleep_within_deadline(max([self._next_request_at, *window_ends]) - time.monotonic())
            self._call_times.append(time.monotonic())


async def _read_body(response: httpx.Response) -> bytes:
    """Read and decompress the body, up to `MAX_RESPONSE_BYTES`."""
    host = response.url.host
    size_error = InputError(f"the response from {host} is over the limit of {MAX_RESPONSE_BYTES >> 20} MB")
    if int(response.headers.get("content-length", 0)) > MAX_RESPONSE_BYTES:
        raise size_error
    # One layer of gzip expands a chunk by a factor of about 1,000 at most. Other encodings have no such bound.
    if response.headers.get("content-encoding", "identity").lower() not in ("gzip", "identity"):
        raise InputError(f"the response from {host} has a Content-Encoding that was not requested")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_RESPONSE_BYTES:
            raise size_error
    return bytes(body)


def _parse_retry_after(headers: httpx.Headers) -> float:
    """Return the delay in seconds that the server requests before the next request, or 0."""
    delay_text = headers.get("retry-after", "")
    # OpenAQ sends no Retry-After, but the seconds until its limit is reset.
    if not delay_text and headers.get("x-ratelimit-remaining") == "0":
        delay_text = headers.get("x-ratelimit-reset", "")
    return float(delay_text) if delay_text.isdecimal() else 0


def _get_last_error(retry_state: tenacity.RetryCallState) -> TransientFeedError:
    error = retry_state.outcome and retry_state.outcome.exception()
    assert isinstance(error, TransientFeedError)
    return error


def _has_exhausted_attempts(retry_state: tenacity.RetryCallState) -> bool:
    max_attempts = MAX_THROTTLED_ATTEMPTS if _get_last_error(retry_state).is_throttled else MAX_ATTEMPTS
    return retry_state.attempt_number >= max_attempts


def _compute_backoff_seconds(retry_state: tenacity.RetryCallState) -> float:
    exponential_backoff = INITIAL_BACKOFF_SECONDS * 2 ** (retry_state.attempt_number - 1)
    return max(_get_last_error(retry_state).retry_after_seconds, exponential_backoff)


def compute_digest(*parts: object) -> str:
    """Return a short, stable hash of `parts`, for checkpoint keys that must not reveal them."""
    return hashlib.sha256(repr(list(map(str, parts))).encode()).hexdigest()[:16]
