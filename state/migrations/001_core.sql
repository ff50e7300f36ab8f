-- Hours count from 1970-01-01T00:00Z; columns named *_at are Unix seconds.

CREATE TABLE places (
    number    INTEGER PRIMARY KEY,
    id        TEXT NOT NULL UNIQUE,
    name      TEXT NOT NULL DEFAULT '',
    latitude  REAL,
    longitude REAL,
    type      TEXT NOT NULL DEFAULT '',
    zone      TEXT NOT NULL DEFAULT '',
    region    TEXT,
    backdated INTEGER NOT NULL DEFAULT 0  -- imports that added history behind the service's back
);

CREATE TABLE variables (
    number INTEGER PRIMARY KEY,
    name   TEXT NOT NULL UNIQUE
);

CREATE TABLE series (
    place      INTEGER NOT NULL REFERENCES places,
    forecast   INTEGER NOT NULL,
    variable   INTEGER NOT NULL REFERENCES variables,
    first_hour INTEGER NOT NULL,
    last_hour  INTEGER NOT NULL,
    PRIMARY KEY (place, forecast, variable)
) WITHOUT ROWID;

-- Append-only. `rows` is a compressed array of models.arrivals.ROW; a revision is a later row.
CREATE TABLE arrivals (
    id         INTEGER PRIMARY KEY,
    place      INTEGER NOT NULL REFERENCES places,
    forecast   INTEGER NOT NULL,
    first_hour INTEGER NOT NULL,
    last_hour  INTEGER NOT NULL,
    first_seen INTEGER NOT NULL,
    last_seen  INTEGER NOT NULL,
    arrived_at REAL NOT NULL,
    source     TEXT NOT NULL,
    rows       BLOB NOT NULL
);
CREATE INDEX arrivals_by_hour ON arrivals (place, forecast, last_hour, first_hour);
CREATE INDEX arrivals_by_seen ON arrivals (place, forecast, last_seen, first_seen);

CREATE TABLE daily_values (
    place    INTEGER NOT NULL REFERENCES places,
    variable INTEGER NOT NULL REFERENCES variables,
    day      TEXT NOT NULL,
    value    REAL,
    PRIMARY KEY (place, variable, day)
) WITHOUT ROWID;

-- `cursor` is the last committed issue hour. Snapshots are a cache, valid while `basis` stays the same.
CREATE TABLE regions (
    name       TEXT PRIMARY KEY,
    cursor     INTEGER NOT NULL,
    definition BLOB NOT NULL,
    basis      TEXT NOT NULL
);

CREATE TABLE snapshots (
    region TEXT NOT NULL,
    stage  TEXT NOT NULL,
    state  BLOB NOT NULL,
    PRIMARY KEY (region, stage)
);

-- `digest` names the model's content, and `axes` the arrays that it fits.
CREATE TABLE models (
    version    INTEGER PRIMARY KEY,
    region     TEXT NOT NULL,
    cutoff     INTEGER NOT NULL,
    activation INTEGER NOT NULL,
    axes       TEXT NOT NULL,
    digest     TEXT NOT NULL,
    model      BLOB NOT NULL
);

CREATE TABLE forecasts (
    region   TEXT NOT NULL,
    hour     INTEGER NOT NULL,
    mode     TEXT NOT NULL,
    bulletin INTEGER NOT NULL,
    made_at  REAL NOT NULL,
    summary  BLOB NOT NULL,
    PRIMARY KEY (region, hour)
);
CREATE INDEX forecasts_by_age ON forecasts (bulletin, hour);

CREATE TABLE trajectories (
    region TEXT PRIMARY KEY,
    hour   INTEGER NOT NULL,
    array  BLOB NOT NULL
);

-- An entry is a reference to something stored, and goes only once its channel has acknowledged it.
CREATE TABLE outbox (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    channel   TEXT NOT NULL,
    kind      TEXT NOT NULL,
    reference TEXT NOT NULL,
    queued_at REAL NOT NULL,
    due_at    REAL,  -- NULL once the channel has refused it for good
    attempts  INTEGER NOT NULL DEFAULT 0,
    error     TEXT NOT NULL DEFAULT ''
);
CREATE INDEX outbox_by_channel ON outbox (channel, id);

-- Small JSON values, such as how the last tick went.
CREATE TABLE facts (
    key   TEXT PRIMARY KEY,
    value TEXT NOT NULL
) WITHOUT ROWID;
