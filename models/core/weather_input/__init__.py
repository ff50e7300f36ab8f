"""The weather half of Clean: checks of NWP and measured weather, and the runs that serve each hour."""
