"""What runs inside or beside a user's job. It imports only the standard library."""
