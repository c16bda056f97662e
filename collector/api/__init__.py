"""What `collector.open`, `collector.assert_close` and the pytest fixture are made of."""
