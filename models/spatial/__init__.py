"""Background air between the stations: kriging of the trajectories, with its own error added."""
