"""From a bound model to draws, through PyMC's densities and nutpie's NUTS. Never imports `exact`."""
