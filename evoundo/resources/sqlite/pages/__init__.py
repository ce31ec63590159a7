"""Finds the rows in which a live database differs from its copy, by way of the pages that differ.

The layout of the files and their locks are those of https://sqlite.org/fileformat2.html and /walformat.html.
"""
