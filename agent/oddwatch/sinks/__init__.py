"""Where alerts go: the outbox, and the sinks that each take from it at their own pace."""
