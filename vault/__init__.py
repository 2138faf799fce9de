"""Keys, sealing, versions and storage. Knows nothing of agents or HTTP."""
