grep -rh -- "$1" notes
