"""Networks that real DL4J builds, runs and trains, for the tests to compare with."""
