"""The `[alerts]` table, and the policy that follows from it."""

import tomllib
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from pydantic import BaseModel, Field, TypeAdapter, ValidationError, field_validator, model_validator

from ...models.alerts.detection import AlertPolicy
from ...models.alerts.rules import Rule
from ...models.core.variables import POLLUTANTS
from ...state.alerts import AlertRouting

RULE_SETS_DIRECTORY = Path(__file__).parents[1] / "alerts" / "rules"
QUEUE_PREFIX = "alerts:"
BOOLEAN_ADAPTER = TypeAdapter(bool)

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*$", max_length=60)]
LanguageTag = Annotated[str, Field(pattern=r"^[a-zA-Z]{2,3}(-[a-zA-Z0-9]{1,8})*$")]
EnvironmentVariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class ChannelSettings(BaseModel, extra="forbid", frozen=True):
    """A destination for alerts. A URL that holds a secret belongs in the environment variable named by `url_env`."""

    name: Identifier
    type: Literal["webhook", "apprise", "cap"]
    url: str = ""
    url_env: EnvironmentVariableName | None = None
    secret_env: EnvironmentVariableName | None = None
    folder: Path | None = None
    public: bool = False

    @property
    def queue_name(self) -> str:
        """The channel's name in the outbox."""
        return QUEUE_PREFIX + self.name

    @model_validator(mode="after")
    def _check_destination_and_secret(self) -> Self:
        destinations = [value for value in (self.url, self.url_env, self.folder) if value]
        if len(destinations) != 1 or (self.folder and self.type != "cap"):
            choices = "url, url_env and folder" if self.type == "cap" else "url and url_env, and no folder"
            raise ValueError(f"channel {self.name} needs exactly one of {choices}")
        if self.type == "webhook" and not self.secret_env:
            raise ValueError(f"channel {self.name} needs secret_env, the variable that holds its signing secret")
        return self


class AlertSettings(BaseModel, extra="forbid", frozen=True):
    """The alert rules, their trigger probability, and the delivery channels."""

    rule_sets: tuple[str, ...] = ("eu",)
    rules: dict[Identifier, dict[str, Any]] = {}
    trigger: Annotated[float, Field(gt=0, le=1)] = 0.5
    miss_cost: Annotated[float, Field(ge=0.01, le=100)] | None = None
    channels: tuple[ChannelSettings, ...] = ()
    sender: Annotated[str, Field(pattern=r"^[A-Za-z0-9@_.:/-]+$")] = "smogcast"
    languages: Annotated[tuple[LanguageTag, ...], Field(min_length=1)] = ("en",)
    templates: Path | None = None
    exercise: bool = False

    @field_validator("trigger", mode="before")
    @classmethod
    def _reject_boolean_trigger(cls, value: object) -> object:
        if isinstance(value, bool):  # pydantic would read `true` as 1.0
            raise ValueError("write a probability above 0 and up to 1, such as 0.5")
        return value

    @model_validator(mode="after")
    def _check_channels_and_rules(self) -> Self:
        names = [channel.name for channel in self.channels]
        if len(set(names)) < len(names):
            raise ValueError("two channels have the same name; rename one")
        self.build_policy()
        return self

    def build_routing(self, *, has_influx: bool) -> AlertRouting:
        """Return the outbox queues of alert messages. `has_influx` is whether there is an InfluxDB to annotate."""
        operator_queues = tuple(channel.queue_name for channel in self.channels if not channel.public)
        public_queues = tuple(channel.queue_name for channel in self.channels if channel.public)
        return AlertRouting(operator_queues, public_queues, has_influx, self.exercise)

    def build_policy(self) -> AlertPolicy:
        """Combine the rules of `rule_sets`, named `<set>-<rule>`, with the overrides and additions in `rules`.

        A set's `fallback_rules` apply to pollutants for which no other rule raises alerts, or if `rules` names them.

        Raises:
            ValueError: A rule set is unknown, or a rule is invalid.
        """
        tables, fallback_ids = _load_rule_sets(self.rule_sets)
        for rule_id, overrides in self.rules.items():
            if rule_id in tables:
                source = f"{tables[rule_id]['source']}, changed in the settings"
                tables[rule_id] = tables[rule_id] | {"source": source} | overrides
            elif {"pollutant", "kind", "threshold", "period"} <= overrides.keys():
                tables[rule_id] = dict(overrides)
            else:
                raise ValueError(
                    f"rule {rule_id} is in none of the rule sets, so it needs a pollutant, kind, threshold and period"
                )
        rules = [_parse_rule(rule_id, table) for rule_id, table in tables.items() if _pop_enabled(rule_id, table)]
        covered_pollutants = {rule.pollutant for rule in rules if rule.sends_alerts and rule.id not in fallback_ids}
        unused_ids = {rule.id for rule in rules if rule.id in fallback_ids and rule.pollutant in covered_pollutants}
        unused_ids -= self.rules.keys()
        return AlertPolicy(tuple(rule for rule in rules if rule.id not in unused_ids), self.trigger)


def _load_rule_sets(names: tuple[str, ...]) -> tuple[dict[str, dict[str, Any]], set[str]]:
    """Return the TOML tables of the rules in the built-in sets `names` by rule id, and the fallback rules' ids."""
    tables: dict[str, dict[str, Any]] = {}
    fallback_ids: set[str] = set()
    paths_by_name = {path.stem: path for path in sorted(RULE_SETS_DIRECTORY.glob("*.toml"))}
    for name in names:
        if name not in paths_by_name:
            raise ValueError(f"there is no rule set {name!r}; choose from {', '.join(paths_by_name)}")
        rule_set = _read_rule_set(paths_by_name[name])
        fallback_rules = rule_set.get("fallback_rules", {})
        for key, table in (rule_set["rules"] | fallback_rules).items():
            tables[f"{name}-{key}"] = {"source": rule_set["source"], **rule_set.get("defaults", {}), **table}
        fallback_ids.update(f"{name}-{key}" for key in fallback_rules)
    return tables, fallback_ids


@cache
def _read_rule_set(path: Path) -> dict[str, Any]:
    """Return the parsed file. It is shared, because every rendered alert needs it, so do not modify it."""
    return tomllib.loads(path.read_text("utf-8"))


def _pop_enabled(name: str, table: dict[str, Any]) -> bool:
    """Remove `enabled` from the table of the rule `name`, and parse it like every other boolean setting."""
    try:
        return BOOLEAN_ADAPTER.validate_python(table.pop("enabled", True))
    except ValidationError:
        raise ValueError(f"rule {name}: enabled must be true or false") from None


def _parse_rule(name: str, table: dict[str, Any]) -> Rule:
    keys = [field.name for field in fields(Rule)[1:]]
    unknown_keys = table.keys() - keys
    if unknown_keys:
        raise ValueError(f"rule {name} has no key {min(unknown_keys)!r}; use {', '.join(keys)} or enabled")
    try:
        rule = msgspec.convert({"id": name, **table}, Rule)
    except msgspec.ValidationError as error:
        raise ValueError(f"rule {name}: {error}".replace("`$.", "`")) from None
    if rule.pollutant not in POLLUTANTS:
        raise ValueError(f"rule {name}: pollutant must be one of {', '.join(POLLUTANTS)}")
    if rule.station_types == ():
        raise ValueError(f"rule {name}: station_types = [] matches no station; omit it, or set enabled = false")
    if not set(rule.station_types or ()) <= {"background", "rural", "traffic", "industrial", ""}:
        raise ValueError(f'rule {name}: station_types may hold background, rural, traffic, industrial and "" (unknown)')
    return rule
