"""Plumbing that knows nothing of statistics: messages, files, threads and compilation."""
