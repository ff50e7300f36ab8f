"""The forecast between the stations: at any point, for places and areas, and on a grid."""
