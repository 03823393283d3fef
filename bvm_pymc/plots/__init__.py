"""Plots, on ArviZ's `PlotCollection`."""
