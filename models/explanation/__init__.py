"""Why a forecast departs from a usual day. It reads the issued values, so it is independent of the members."""
