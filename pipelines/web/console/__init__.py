"""The forecaster's console: pages that are rendered on the server, and forms that call `pipelines.actions`."""
