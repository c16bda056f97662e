"""What every layer needs and none owns. The hook uses this, so importing it loads only the standard library."""
