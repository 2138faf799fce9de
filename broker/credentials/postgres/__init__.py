"""PostgreSQL logins. The child logs in to the broker with a placeholder, and the broker to the server."""
