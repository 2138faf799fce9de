"""Finding values in what flows back to an agent, and putting placeholders in their place."""
