"""Mixwell's client library."""
