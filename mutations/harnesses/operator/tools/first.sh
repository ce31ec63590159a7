# Keeps the first line.
head -n 1
