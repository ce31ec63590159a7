# Joins runs of spaces.
tr -s ' '
