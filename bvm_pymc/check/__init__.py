"""The washout check on one log: verdict, curve and the theorems' conditions."""
