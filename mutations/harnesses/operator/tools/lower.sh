# Writes in small letters.
tr A-Z a-z
