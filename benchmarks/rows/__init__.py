"""Each module here lists `ROWS`, and is found without being registered."""
