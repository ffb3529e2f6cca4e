"""The files in which other toolboxes save connectomes and regional series. ``matrix`` and ``bold`` both read them."""
