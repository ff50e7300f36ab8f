-- Published bulletins. `day` is ISO 8601, and a correction is a row with the next `version`.
CREATE TABLE bulletins (
    day        TEXT NOT NULL,
    version    INTEGER NOT NULL,
    signed_at  REAL NOT NULL,
    signed_by  TEXT NOT NULL,  -- empty if a setting published it
    expires_at REAL NOT NULL,
    exercise   INTEGER NOT NULL,
    bulletin   BLOB NOT NULL,
    PRIMARY KEY (day, version)
);
CREATE TRIGGER bulletins_are_not_updated BEFORE UPDATE ON bulletins
BEGIN SELECT raise(ABORT, 'a signed bulletin is immutable'); END;
CREATE TRIGGER bulletins_are_not_deleted BEFORE DELETE ON bulletins
BEGIN SELECT raise(ABORT, 'a signed bulletin is immutable'); END;

-- A day's draft, in parts that are edited independently. A removed part keeps its row, so that revisions never repeat.
CREATE TABLE draft_items (
    day      TEXT NOT NULL,
    key      TEXT NOT NULL,
    revision INTEGER NOT NULL,
    author   TEXT NOT NULL,
    content  BLOB,
    PRIMARY KEY (day, key)
);

-- What each zone measured on a past day, beside its forecasts.
CREATE TABLE zone_results (
    day     TEXT PRIMARY KEY,
    results BLOB NOT NULL
);

-- Rendered messages other than alerts, to which the outbox refers.
CREATE TABLE notices (
    id     TEXT PRIMARY KEY,
    notice BLOB NOT NULL
);

CREATE TABLE deliveries (
    reference    TEXT NOT NULL,
    channel      TEXT NOT NULL,
    delivered_at REAL NOT NULL,
    PRIMARY KEY (reference, channel)
) WITHOUT ROWID;

CREATE TABLE users (
    name          TEXT PRIMARY KEY COLLATE NOCASE,
    role          TEXT NOT NULL,
    password_hash TEXT NOT NULL,
    index_scale   TEXT NOT NULL DEFAULT ''
);

-- Sessions, API tokens and sign-in links, by the SHA-256 digest of their secret.
CREATE TABLE credentials (
    digest     TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    user       TEXT NOT NULL COLLATE NOCASE,
    expires_at REAL
);

-- The forms that have been applied, so that a repeated request changes nothing.
CREATE TABLE submissions (
    digest       TEXT PRIMARY KEY,
    submitted_at REAL NOT NULL,
    location     TEXT NOT NULL
);

CREATE TABLE audit_log (
    number      INTEGER PRIMARY KEY,
    recorded_at REAL NOT NULL,
    user        TEXT NOT NULL,
    action      TEXT NOT NULL,
    subject     TEXT NOT NULL,
    detail      TEXT NOT NULL
);

-- Exclusions made in the console, which add to those in the settings.
CREATE TABLE exclusions (
    number     INTEGER PRIMARY KEY AUTOINCREMENT,
    station    TEXT NOT NULL,
    variable   TEXT,
    start_hour INTEGER NOT NULL,
    stop_hour  INTEGER NOT NULL,
    reason     TEXT NOT NULL,
    author     TEXT NOT NULL
);
