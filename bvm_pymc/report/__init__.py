"""Results as files to pass on: one self-contained page, or a table for a spreadsheet."""
