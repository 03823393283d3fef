"""Any prior that a user brings, as a log density on arrays."""
