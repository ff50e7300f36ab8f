"""Legal thresholds: measured exceedances, exceedance probabilities, and the state machine of alert episodes."""
