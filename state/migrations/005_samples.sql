-- Readings as their files gave them, from which an hour is averaged again when more of its samples arrive.
-- `samples` is an array of SAMPLE_DTYPE, encoded by codec.compress_each, for one week since 1970-01-01.
CREATE TABLE samples (
    feed         TEXT NOT NULL,  -- empty for the inbox and imports
    station      TEXT NOT NULL,  -- as the source spells it
    variable     TEXT NOT NULL,
    week         INTEGER NOT NULL,
    sensor       TEXT NOT NULL,
    marks_end    INTEGER NOT NULL,
    expires_at   REAL,           -- NULL if the week holds sub-hourly samples
    samples      BLOB NOT NULL,
    PRIMARY KEY (feed, station, variable, week, sensor, marks_end)
);
CREATE INDEX samples_by_expiry ON samples (expires_at) WHERE expires_at NOT NULL;
