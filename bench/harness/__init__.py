"""Runs Sluiceway beside its peers and reports the figures. `bench/run` and `bench/report` are its commands."""
