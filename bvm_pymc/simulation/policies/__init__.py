"""Policies, a file each: settings and one plain function."""
