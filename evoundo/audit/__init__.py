"""Judges past mutations: readers turn a log into records, workers judge them, and reports read the database."""
