"""What a browser asks for once, where the feed has what it keeps up with. Each route takes the keys of a `Query`."""
