"""The health checks on forecasts, inputs, deliveries and the service."""
