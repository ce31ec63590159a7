"""What an audit found, in each format. Text from a log stays text in all of them."""
