# Drops spaces at both ends.
sed 's/^ *//; s/ *$//'
