"""Studies, trials, runs and results in a database, with their files beside it. Needs neither torch nor Ray."""
