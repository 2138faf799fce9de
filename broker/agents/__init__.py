"""One adapter per coding agent, for its hook protocol and its settings files."""
