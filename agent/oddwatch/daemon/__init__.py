"""The running agent: one working loop between the sources, the engine, the store and the broker."""
