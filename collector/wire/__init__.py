"""Bytes to records. Nothing here does I/O, reads a clock or logs.

Every length, offset and count comes from the device and is checked before use. Incomplete input waits, malformed
input becomes a `loss` and decoding goes on, and only a bug of ours raises.

A decoder is a struct that holds all of its own state, so encoding it is its checkpoint. The names of its fields are
therefore part of the store's format.
"""
