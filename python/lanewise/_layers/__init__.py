"""The definitions behind `lanewise.nn`."""
