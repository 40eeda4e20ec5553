"""Logs to try graphrec on: MovieLens, and a simulator."""
