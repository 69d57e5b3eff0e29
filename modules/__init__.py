"""Producers, filters and analyzers, one a file."""
