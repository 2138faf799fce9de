"""The console: the admin API and its pages, on a loopback port, for a browser."""
