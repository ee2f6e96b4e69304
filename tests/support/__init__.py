"""What tests share: real brokers, subscribers and processes, and ways to wait for them."""
