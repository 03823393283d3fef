"""Reading logs from files and frames."""
