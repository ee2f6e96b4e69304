"""The Python interface. Start at `detection.detect` or `watcher.Watcher`."""
