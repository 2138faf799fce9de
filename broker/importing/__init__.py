"""Moving secrets in from files, and resolving the references that are left in their place."""
