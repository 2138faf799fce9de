"""The data path: listeners, TLS, HTTP framing and the upstream pool."""
