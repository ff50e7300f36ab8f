import io
import json
from datetime import datetime, timedelta
from xml.etree import ElementTree

import httpx
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.servers import find_free_port
from support.service_harness import DEMO_NOW, run_cli

from smogcast.models.errors import ConfigurationError, ConflictError, InputError, NotFoundError, UnavailableError
from smogcast.pipelines import settings
from smogcast.pipelines.outlook import Outlook
from smogcast.pipelines.web.api import create_app
from smogcast.pipelines.web.server import run_http_server
from smogcast.state import feeds, forecasts, outbox
from smogcast.state.store import Store

ATOM_NAMESPACE = "{http://www.w3.org/2005/Atom}"


@pytest.fixture
def client(lived):
    """A client of the demo's store; `client.now` is the server's clock."""
    http_settings = settings.HttpSettings(port=find_free_port())
    with httpx.Client(base_url=f"http://127.0.0.1:{http_settings.port}", timeout=60) as client:
        client.now = datetime.fromisoformat(DEMO_NOW)
        client.http = http_settings
        with run_http_server(create_app(settings.load(lived / "smogcast.toml"), lambda: client.now), http_settings):
            yield client


def get_metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {sample.name: sample.value for family in families for sample in family.samples}


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("/forecast.{}?day=0", "forecast --day 0"),
        ("/hourly.{}?bulletin=true", "forecast --hourly --bulletin"),
        ("/alerts.{}?all=true", "alerts --all"),
    ],
)
def test_tables_equal_the_command_line_output(client, lived, path, command):
    cli_rows = json.loads(run_cli(*command.split(), "--format", "json", "--now", DEMO_NOW, cwd=lived).out)
    table = pd.read_csv(io.StringIO(client.get(path.format("csv")).text))
    private_fields = {"author": "", "decided_by": "", "reason": ""} if "alerts" in path else {}
    assert client.get(path.format("json")).json() == [row | private_fields for row in cli_rows]
    assert list(table) == list(cli_rows[0])
    assert len(table) == len(cli_rows) > 0


def test_health_fails_when_the_forecast_is_stale_or_a_delivery_is_stuck(client, lived):
    assert client.get("/health").status_code == 200
    assert get_metrics(client)["smogcast_service_healthy"] == 1
    assert 'class="is-stale"' not in client.get("/").text
    client.now += timedelta(hours=2)
    assert client.get("/health").status_code == 503
    assert get_metrics(client)["smogcast_service_healthy"] == 0
    assert 'class="is-stale"' in client.get("/").text
    client.now -= timedelta(hours=2)
    with Store(lived / "smogcast.db") as store:
        outbox.enqueue_entry(store, "alerts:mail", "alert", "any", client.now.timestamp() - 3600)
    response = client.get("/health")
    assert (response.status_code, response.json()["checks"][0]["check"]) == (503, "delivery")


def test_only_approved_alerts_reach_the_feed(client, lived):
    alert_id = client.get("/alerts.json").json()[0]["id"]
    assert ElementTree.fromstring(client.get("/alerts.atom").content).find(f"{ATOM_NAMESPACE}entry") is None
    assert client.get(f"/cap/{alert_id}.xml").status_code == 404
    run_cli("alerts", "approve", alert_id, "--by", "the forecaster", "--now", DEMO_NOW, cwd=lived)
    link = ElementTree.fromstring(client.get("/alerts.atom").content).find(
        f"{ATOM_NAMESPACE}entry/{ATOM_NAMESPACE}link"
    )
    assert ElementTree.fromstring(client.get(link.get("href")).content).findtext("{*}identifier") == alert_id


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("/forecast.json?days=0", "Did you mean day?"),
        ("/forecast.csv?station=park", "takes day, bulletin"),
        ("/forecast.json?day=0&day=1", "2 times"),
        ("/forecast.json?day=tomorrow", "valid integer"),
        ("/hourly.json?station=", "no value"),
        ("/alerts.json?everything=true", "takes all"),
        ("/alerts.json?all=maybe", "valid boolean"),
        ("/?day=0", "no parameters"),
    ],
)
def test_invalid_query_is_rejected(client, query, expected_text):
    response = client.get(query)
    assert response.status_code == 422
    assert expected_text in response.text


def test_private_data_is_served_only_by_the_command_line(client, lived):
    def run_alerts(*arguments):
        return run_cli("alerts", "--now", DEMO_NOW, *arguments, cwd=lived).out

    published_id = client.get("/alerts.json").json()[0]["id"]
    run_alerts("approve", published_id, "--by", "PRIVATE approver", "--note", "PRIVATE reason")
    run_alerts("amend", published_id, "--by", "PRIVATE author", "--note", "PRIVATE rejected note")
    rejected_id = json.loads(run_alerts("--all", "--format", "json"))[-1]["id"]
    run_alerts("reject", rejected_id, "--by", "PRIVATE rejecter")
    with Store(lived / "smogcast.db") as store:
        store.set_metadata("tick", store.get_metadata("tick") | {"error": "PRIVATE tick error"})
        for summary in forecasts.load_latest_forecasts(store):
            store.set_metadata(f"training {summary.region.name}", {"error": "PRIVATE training error"})
        feeds.record_poll(store, "agency", client.now, "error", error="PRIVATE feed error")
        outbox.enqueue_entry(store, "alerts:mail", "alert", "any", client.now.timestamp())
        outbox.reject_entry(store, outbox.list_pending_entries(store, "alerts:mail")[0], "PRIVATE delivery error")

    paths = ["/", "/health", "/metrics", "/alerts.atom", f"/cap/{published_id}.xml"]
    paths += ["/alerts.json", "/alerts.csv", "/alerts.json?all=true", "/alerts.csv?all=true"]
    for path in paths:
        body = client.get(path).text
        assert "PRIVATE" not in body, path
        assert rejected_id not in body, path
    assert published_id in client.get("/alerts.json").text
    assert published_id in client.get("/").text
    assert client.get("/health").status_code == 503
    assert run_alerts("--all", "--format", "json").count("PRIVATE") == 5
    assert run_cli("status", "--now", DEMO_NOW, cwd=lived, check=False).out.count("PRIVATE") == 4

    (lived / "smogcast.db").unlink()
    response = client.get("/health")
    assert response.status_code == 503
    assert str(lived) not in response.text


@pytest.mark.parametrize(
    ("error_type", "expected_status"),
    [(InputError, 422), (NotFoundError, 404), (ConflictError, 409), (ConfigurationError, 503), (UnavailableError, 503)],
)
def test_error_class_determines_the_status_code(client, monkeypatch, error_type, expected_status):
    def raise_error(*_, **__):
        raise error_type("the cause")

    monkeypatch.setattr(Outlook, "newest", raise_error)
    response = client.get("/forecast.json")
    assert response.status_code == expected_status
    assert ("the cause" in response.text) == (expected_status != 503)


def test_missing_forecast_or_store_gives_503(client, lived):
    client.now -= timedelta(days=365)
    assert client.get("/forecast.json").status_code == 503
    assert client.get("/hourly.json").status_code == 503
    (lived / "smogcast.db").unlink()
    assert client.get("/forecast.json").status_code == 503


def test_interface_is_read_only_and_rejects_invalid_requests(client):
    paths = client.get("/openapi.json").json()["paths"]
    assert "/forecast.{kind}" in paths
    assert {method for path in paths.values() for method in path} == {"get"}
    assert client.post("/alerts.json").status_code == 405
    assert client.get("/forecast.json?day=3").status_code == 422
    assert client.get("/hourly.json?station=nowhere").status_code == 404
    assert len(client.get("/hourly.json?station=park").json()) == 2 * 72
    assert client.get("/", headers={"Host": "elsewhere.example"}).status_code == 400
    with pytest.raises(ConfigurationError, match=r"Set `host` or `port`"), run_http_server(None, client.http):
        pass
