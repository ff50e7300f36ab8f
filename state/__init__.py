"""Persistence: the SQLite store, its outbox, and the export to InfluxDB."""
