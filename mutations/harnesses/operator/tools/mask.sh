# Hides passwords.
sed 's/password/***/g'
