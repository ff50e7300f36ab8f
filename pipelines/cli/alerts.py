"""`smogcast alerts`: what is open, and the forecaster's decisions."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from ...models.errors import NotFoundError
from ..text import sanitise_line
from .common import ConfigOption, FormatOption, NowOption, OutputFormat, print_rows, resolve_now, resolve_user_name

if TYPE_CHECKING:
    from ...models.alerts.records import AlertRecord
    from ...state.store import Store
    from ..actions.context import ActionContext
    from ..settings import Settings

app = typer.Typer(rich_markup_mode=None)

AlertIdArgument = Annotated[
    str,
    typer.Argument(metavar="ID", help="A message's id, such as A12, or an episode's for its newest message."),
]
DecidedByOption = Annotated[str | None, typer.Option("--by", help="Who decides, if not the user who is logged in.")]
ReasonOption = Annotated[str, typer.Option("--note", help="Why, for the record. It is not sent.")]
NoteOption = Annotated[str, typer.Option("--note", help="Why. It is part of the message.")]
LevelOption = Annotated[
    str | None, typer.Option("--level", help="A rule's id, or its kind (information, alert) if only one rule has it.")
]
PeakOption = Annotated[float | None, typer.Option("--peak", help="The expected peak, in µg/m³.")]
FirstDayOption = Annotated[
    date | None, typer.Option("--from", parser=date.fromisoformat, metavar="DATE", help="First day.")
]
LastDayOption = Annotated[
    date | None, typer.Option("--to", parser=date.fromisoformat, metavar="DATE", help="Last day.")
]

ALERT_TABLE_COLUMNS = ("short_id", "issued", "action", "zone", "label", "chance", "peak", "approval", "suspect")
BUDGET_TABLE_COLUMNS = ("station", "label", "applies", "used", "left", "unit", "mean", "unknown_days", "outcome")
RULE_TABLE_COLUMNS = ("id", "label", "notify", "allowed", "valid_from", "valid_until", "source")


@app.callback(invoke_without_command=True)
def alerts(
    context: typer.Context,
    include_closed: Annotated[bool, typer.Option("--all", help="List every message that was ever raised.")] = False,
    output: FormatOption = OutputFormat.table,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """List open alerts; approve, raise or cancel one; see the year's budget."""
    if context.invoked_subcommand:
        # Options before the subcommand become its defaults.
        defaults: dict[str, object] = {"output": output.value}
        if config:
            defaults["config"] = config
        if now:
            defaults["now"] = now.isoformat()
        context.default_map = {context.invoked_subcommand: defaults}
        return
    from ..alerts.open_alerts import tabulate_alerts

    with _open_store(_load_settings(config)) as store:
        rows = tabulate_alerts(store, resolve_now(now), include_closed=include_closed)
    for row in rows:
        if row["exercise"] and output is OutputFormat.table:
            row["label"] = f"EXERCISE: {row['label']}"
    empty_message = "No alert has been raised." if include_closed else "No alert is open."
    _print_result(rows, ALERT_TABLE_COLUMNS, output, empty_message)


@app.command("show")
def show_text(alert_id: AlertIdArgument, config: ConfigOption = None, now: NowOption = None) -> None:
    """Print a message as the public would read it."""
    from ...state.alerts import get_record, get_record_as_of
    from ...state.notices import list_delivery_statuses
    from ..alerts.rendering import render_alert_text
    from ..bulletins.wording import describe_delivery

    settings = _load_settings(config)
    with _open_store(settings) as store:
        record = get_record_as_of(store, alert_id, now.timestamp()) if now else get_record(store, alert_id)
        deliveries = [] if now else list_delivery_statuses(store, record.message.id)
    for text in render_alert_text(record, settings).values():
        paragraphs = filter(None, (text.headline, text.description, text.instruction))
        print(*paragraphs, sep="\n\n", end="\n\n")
    print(f"Id: {record.message.id} ({record.approval})")
    for delivery in deliveries:
        print(sanitise_line(describe_delivery(delivery)))
    if record.message.suspect_stations:
        names = ", ".join(station.name or station.id for station in record.message.suspect_stations)
        print(sanitise_line(f"Suspect (not published): no other station confirms the spike at {names}."))


@app.command("approve")
def approve_alert(
    alert_id: AlertIdArgument,
    reason: ReasonOption = "",
    user_name: DecidedByOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Release a message to the public channels."""
    from ..actions import alerts as actions

    with _open_action_context(config, now, _print_decision) as context:
        result = actions.approve_alert(context, alert_id, resolve_user_name(user_name), reason)
    if result.bulletin:
        print(f"Published the bulletin {result.bulletin.id}, which agrees with it.")


@app.command("reject")
def reject_alert(
    alert_id: AlertIdArgument,
    reason: ReasonOption = "",
    user_name: DecidedByOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Keep a message from the public channels."""
    from ..actions import alerts as actions

    with _open_action_context(config, now, _print_decision) as context:
        actions.reject_alert(context, alert_id, resolve_user_name(user_name), reason)


@app.command("raise")
def raise_alert(
    note: NoteOption,
    zone: Annotated[str | None, typer.Option(help="Where; needed if there are several zones.")] = None,
    pollutant: Annotated[str, typer.Option(help="Which pollutant.")] = "pm10",
    level: LevelOption = None,
    first_day: FirstDayOption = None,
    last_day: LastDayOption = None,
    peak: PeakOption = None,
    user_name: DecidedByOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Raise an alert on your own judgement, for today unless you give days."""
    from ..actions import alerts as actions
    from ..alerts import overrides

    override = overrides.ManualOverride(note, resolve_user_name(user_name), level, first_day, last_day, peak)
    with _open_action_context(config, now, _print_manual_message) as context:
        actions.raise_alert(context, zone, pollutant, override)


@app.command("amend")
def amend_alert(
    alert_id: AlertIdArgument,
    note: NoteOption,
    level: LevelOption = None,
    first_day: FirstDayOption = None,
    last_day: LastDayOption = None,
    peak: PeakOption = None,
    user_name: DecidedByOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Add a note to an open alert, or change its level, days or peak."""
    from ..actions import alerts as actions
    from ..alerts import overrides

    override = overrides.ManualOverride(note, resolve_user_name(user_name), level, first_day, last_day, peak)
    with _open_action_context(config, now, _print_manual_message) as context:
        actions.amend_alert(context, alert_id, override)


@app.command("cancel")
def cancel_alert(
    alert_id: AlertIdArgument,
    note: NoteOption,
    user_name: DecidedByOption = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """End an open alert on your own judgement."""
    from ..actions import alerts as actions
    from ..alerts import overrides

    override = overrides.ManualOverride(note, resolve_user_name(user_name))
    with _open_action_context(config, now, _print_manual_message) as context:
        actions.cancel_alert(context, alert_id, override)


@app.command("test")
def send_test(
    channel_names: Annotated[list[str] | None, typer.Argument(metavar="[CHANNEL]...", help="By default, all.")] = None,
    output: FormatOption = OutputFormat.table,
    config: ConfigOption = None,
) -> None:
    """Send a message marked as a test to each channel, public ones too."""
    from ..alerts.delivery import send_test_message

    errors = send_test_message(_load_settings(config), resolve_now(None), channel_names or ())
    print_rows([{"channel": name, "result": error or "delivered"} for name, error in errors.items()], output)
    raise typer.Exit(1 if any(errors.values()) else 0)


@app.command("budget")
def show_budget(
    year: Annotated[int | None, typer.Option(min=1970, max=2200, help="By default, this year.")] = None,
    output: FormatOption = OutputFormat.table,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Exceedances used and left at each station, under today's limits and later ones."""
    from ...state.rewind import open_store_at
    from ..alerts.budget import compute_network_budget

    settings = _load_settings(config)
    with open_store_at(settings.store, now) as store:
        rows = compute_network_budget(store, settings, resolve_now(now), year)
    _print_result(rows, BUDGET_TABLE_COLUMNS, output, "No limit value applies to these stations.")


@app.command("rules")
def list_rules(output: FormatOption = OutputFormat.table, config: ConfigOption = None) -> None:
    """List the rules that the settings select, with their sources."""
    from ..alerts.rule_listing import list_rule_rows
    from ..settings import load

    rows = list_rule_rows(load(config, required=False))
    _print_result(rows, RULE_TABLE_COLUMNS, output, "No rule is set.")


def _load_settings(config: ConfigOption) -> Settings:
    from ..settings import load

    return load(config)


@contextmanager
def _open_store(settings: Settings) -> Iterator[Store]:
    """Open the existing store. An `UnknownAlertError` in the block gains the command that lists the ids."""
    from ...state.alerts import UnknownAlertError
    from ...state.store import Store

    with Store.existing(settings.store) as store:
        try:
            yield store
        except UnknownAlertError as error:
            raise NotFoundError(f"{error} `smogcast alerts --all` lists the ids.") from None


@contextmanager
def _open_action_context(
    config: ConfigOption, now: NowOption, on_recorded: Callable[[AlertRecord], None]
) -> Iterator[ActionContext]:
    from ..actions.context import ActionContext
    from ..service.rehearsal import is_rehearsal, resolve_clock

    settings, action_time = resolve_clock(_load_settings(config), now)
    with _open_store(settings) as store:
        yield ActionContext(store, settings, action_time, is_rehearsal(now), on_recorded)


def _print_result(
    rows: Sequence[Mapping[str, object]], table_columns: tuple[str, ...], output: OutputFormat, empty_message: str
) -> None:
    """Print `rows`. A table has only `table_columns`; the other formats have every column."""
    if output is not OutputFormat.table:
        print_rows([dict(row) for row in rows], output)
        return
    print_rows([{column: row[column] for column in table_columns} for row in rows], output)
    if not rows:
        print(empty_message)


def _print_decision(record: AlertRecord) -> None:
    print(f"{record.approval.capitalize()} {record.message.id}")


def _print_manual_message(record: AlertRecord) -> None:
    message = record.message
    print(message.id)
    prefix = "EXERCISE: " if record.exercise else ""
    print(f"{prefix}Rule {message.threshold.id} ({message.threshold.label})", file=sys.stderr)
    if record.approval == "pending":
        print(f"To publish it: smogcast alerts approve {record.short_id}", file=sys.stderr)
