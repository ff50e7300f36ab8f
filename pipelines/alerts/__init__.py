"""The rendering and delivery of alerts, and the recording of manual messages."""
