"""Tasks × settings × seeds, trained and evaluated over Ray. `schedule.Sweep` runs a `Plan`."""
