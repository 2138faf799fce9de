"""The admin door: a FastAPI app on a Unix socket."""
