"""`smogcast bulletin`: today's draft, the forecaster's own forecast, and the signature."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...models.errors import InputError, NotFoundError
from ..text import format_concentration, sanitise_line
from .common import ConfigOption, FormatOption, NowOption, OutputFormat, print_rows, resolve_now, resolve_user_name

if TYPE_CHECKING:
    from ...models.bulletins.records import Bulletin, EntryKey
    from ..actions.context import ActionContext
    from ..bulletins.guidance import Guidance

app = typer.Typer(rich_markup_mode=None)

MAX_DISCUSSION_FILE_BYTES = 100_000

AuthorOption = Annotated[str | None, typer.Option("--by", help="Who acts, if not the user who is logged in.")]
ZoneOption = Annotated[str | None, typer.Option(help="Where; needed if there are several zones.")]
PollutantOption = Annotated[str, typer.Option(help="Which pollutant.")]
DayOption = Annotated[int, typer.Option(min=0, max=2, help="0 is today, 1 tomorrow, 2 the day after.")]


@app.callback(invoke_without_command=True)
def bulletin(
    context: typer.Context,
    output: FormatOption = OutputFormat.table,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Preview today's bulletin; set your own forecast; sign it."""
    if context.invoked_subcommand:
        defaults = {"output": output.value, "config": config, "now": now and now.isoformat()}
        context.default_map = {context.invoked_subcommand: {key: value for key, value in defaults.items() if value}}
        return
    from ..bulletins.draft import build_draft, find_guidance_changes, load_baseline
    from ..bulletins.wording import describe_alert_change, describe_guidance_change, describe_message

    with _open_action_context(config, now) as (action, guidance):
        draft = build_draft(action.store, action.settings, guidance, action.now)
        changes = find_guidance_changes(load_baseline(action.store, guidance.days[0], action.now), guidance)
    lines = [*guidance.warnings, *(f"New guidance. {describe_guidance_change(change)}" for change in changes)]
    lines += [f"The {tag} discussion was written for another forecast." for tag in draft.outdated_languages]
    lines += [f"Signing will also: {describe_alert_change(change)}" for change in draft.alert_changes]
    lines += [
        f"{record.short_id} is about other days, and stays waiting: {describe_message(record.message)}"
        for record in draft.undecided_alerts
    ]
    if draft.is_published and draft.previous:
        _print_bulletin(draft.previous, _describe_signature(draft.previous), output)
    else:
        _print_bulletin(draft.bulletin, f"DRAFT {draft.bulletin.id}, not published.", output)
        lines.append(f"To publish exactly this: smogcast bulletin sign {draft.fingerprint}")
    for line in lines:
        print(sanitise_line(line), file=sys.stdout if output is OutputFormat.table else sys.stderr)


@app.command("set")
def set_forecast(
    reason: Annotated[str, typer.Option("--note", help="Why, for the record. It is not published.")],
    zone: ZoneOption = None,
    pollutant: PollutantOption = "pm10",
    day: DayOption = 1,
    value: Annotated[float | None, typer.Option(help="The legal statistic, in µg/m³.")] = None,
    level: Annotated[str | None, typer.Option(help="`clear`, a rule's id, or a kind that one rule has.")] = None,
    user_name: AuthorOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Replace the guidance for one zone, pollutant and day with your own forecast."""
    from ..actions import bulletins

    with _open_action_context(config, now) as (action, guidance):
        key = _resolve_key(guidance, zone, pollutant, day)
        author = resolve_user_name(user_name)
        bulletins.set_forecast(action, guidance, key, author, level=level, value=value, reason=reason)
    print("Saved in the draft. `smogcast bulletin` previews it.")


@app.command("reset")
def reset_forecast(
    zone: ZoneOption = None,
    pollutant: PollutantOption = "pm10",
    day: DayOption = 1,
    user_name: AuthorOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Return to the guidance for one zone, pollutant and day."""
    from ..actions import bulletins

    with _open_action_context(config, now) as (action, guidance):
        key = _resolve_key(guidance, zone, pollutant, day)
        bulletins.reset_forecast(action, guidance, key, resolve_user_name(user_name))
    print("Saved in the draft. `smogcast bulletin` previews it.")


@app.command("discuss")
def write_discussion(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="UTF-8 text. An empty file restores the generated one.")],
    language: Annotated[str | None, typer.Option(help="By default, the first of `alerts.languages`.")] = None,
    user_name: AuthorOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Replace the generated discussion with your own text."""
    from ..actions import bulletins

    text = _read_text(path)
    with _open_action_context(config, now) as (action, guidance):
        language = language or action.settings.alerts.languages[0]
        bulletins.write_discussion(action, guidance, language, text, resolve_user_name(user_name))
    print("Saved in the draft. `smogcast bulletin` previews it.")


@app.command("sign")
def sign_bulletin(
    fingerprint: Annotated[str, typer.Argument(metavar="CODE", help="From the end of `smogcast bulletin`.")],
    user_name: AuthorOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Publish the draft that you previewed, with its matching alerts."""
    from ..actions import bulletins

    with _open_action_context(config, now) as (action, guidance):
        signed = bulletins.sign_bulletin(action, guidance, resolve_user_name(user_name), fingerprint)
    print(f"Signed {signed.id}")


@app.command("show")
def show_bulletin(
    bulletin_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="By default, the current one.")] = None,
    output: FormatOption = OutputFormat.table,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Print a published bulletin, with the guidance that it was made from."""
    from ...state import bulletins
    from ...state.store import Store
    from ..settings import load

    with Store.existing(load(config).store) as store:
        if bulletin_id:
            published = bulletins.load_bulletin(store, bulletin_id)
        else:
            published = bulletins.load_current_bulletin(store, resolve_now(now).timestamp())
    if published is None:
        raise NotFoundError("There is no current bulletin. `smogcast bulletin list` lists the earlier ones.")
    _print_bulletin(published, _describe_signature(published), output)


@app.command("list")
def list_bulletins(
    output: FormatOption = OutputFormat.table, config: ConfigOption = None, now: NowOption = None
) -> None:
    """List the published bulletins, newest first."""
    from ...models.alerts.records import format_timestamp
    from ...state import bulletins
    from ...state.store import Store
    from ..settings import load

    with Store.existing(load(config).store) as store:
        headers = bulletins.list_headers(store, resolve_now(now).timestamp())
    rows = [
        {"id": header.id, "signed": format_timestamp(header.signed_at), "signed_by": header.signed_by or None}
        for header in headers
    ]
    print_rows(rows, output)


@app.command("scores")
def print_scores(output: FormatOption = OutputFormat.table, config: ConfigOption = None, now: NowOption = None) -> None:
    """Compare the signed forecasts for tomorrow with their guidance, over 90 days."""
    from ...models.hours import to_date, to_hour
    from ...state.store import Store
    from ..bulletins.results import load_recent_results, tabulate_scorecard
    from ..local_time import resolve_timezone
    from ..settings import load

    settings = load(config)
    with Store.existing(settings.store) as store:
        today = to_date(to_hour(resolve_now(now)), resolve_timezone(store, settings).day_offset)
        rows = tabulate_scorecard(load_recent_results(store, today))
    print_rows(rows, output)
    if not rows and output is OutputFormat.table:
        print("No signed forecast has been measured yet.")


@contextmanager
def _open_action_context(config: ConfigOption, now: NowOption) -> Iterator[tuple[ActionContext, Guidance]]:
    from ...state.store import Store
    from ..actions.context import ActionContext
    from ..bulletins.guidance import load_guidance
    from ..local_time import resolve_timezone
    from ..service.rehearsal import is_rehearsal, resolve_clock
    from ..settings import load

    settings, time = resolve_clock(load(config), now)
    with Store.existing(settings.store) as store:
        settings = resolve_timezone(store, settings)
        guidance = load_guidance(store, settings, time)
        if not guidance.zones:
            raise NotFoundError("No forecast has been issued yet. `smogcast status` says how the service is doing.")
        yield ActionContext(store, settings, time, is_rehearsal(now)), guidance


def _resolve_key(guidance: Guidance, zone: str | None, pollutant: str, day: int) -> EntryKey:
    zones = sorted({name for name, _ in guidance.subjects})
    if zone not in zones and (zone or len(zones) > 1):
        raise InputError(f"Name one of the zones with --zone: {', '.join(zones)}.")
    return zone or zones[0], pollutant, guidance.days[day]


def _read_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(MAX_DISCUSSION_FILE_BYTES + 1)
    if len(data) > MAX_DISCUSSION_FILE_BYTES:
        raise InputError(f"{path} is too large for a discussion.")
    try:
        return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in UTF-8. Save it in that encoding.") from None


def _describe_signature(published: Bulletin) -> str:
    origin = "the guidance, published automatically" if published.is_automatic else f"signed by {published.signed_by}"
    return f"Bulletin {published.id}, {origin}."


def _print_bulletin(content: Bulletin, title: str, output: OutputFormat) -> None:
    rows = [
        {
            "zone": entry.guidance.zone,
            "pollutant": entry.guidance.pollutant,
            "date": entry.guidance.day.isoformat(),
            "period": entry.guidance.period,
            "value": entry.value,
            "level": entry.level,
            "threshold": entry.threshold and entry.threshold.value,
            "source": entry.source,
            "guidance_value": entry.guidance.value,
            "guidance_level": entry.guidance.level,
            "reason": entry.reason,
        }
        for entry in content.entries
    ]
    title = sanitise_line(f"{'EXERCISE: ' if content.is_exercise else ''}{title}")
    if output is not OutputFormat.table:
        print_rows(rows, output)
        print(title, file=sys.stderr)
        return
    print(title, end="\n\n")
    rounded_columns = ("value", "guidance_value")
    print_rows([row | {name: format_concentration(row[name]) for name in rounded_columns} for row in rows], output)
    for language, passages in content.discussions.items():
        for passage in passages:
            if passage.language == language:
                print(f"\n[{language}]", *map(sanitise_line, passage.text.splitlines()), sep="\n")
    print()
