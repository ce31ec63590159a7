"""From a session's calls to records, by what the log, a journal and git show."""
