"""The ways to run a workload. Each imports its peer on first use, as it may not be installed."""
