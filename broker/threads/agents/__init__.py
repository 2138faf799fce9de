"""What Claude Code, Codex and Kiro find in a thread's home."""
