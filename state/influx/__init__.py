"""The export to InfluxDB: its settings, its schema, and the writer that drains the outbox into it."""
