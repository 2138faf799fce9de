"""Pure decisions: no I/O and no clock. Callers pass in what is known of the world."""
