"""The cohort table; finding scans and joining them to a sheet."""
