"""Can this interval be trusted? Valid intervals, an audit of the design, and a forecast."""
