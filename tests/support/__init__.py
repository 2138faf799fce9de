"""What the tests and benchmarks share: a throwaway fb, servers on loopback, outside programs."""
