# Read at every start.
model:
  name: small  # the cheapest that passes
  max_tokens: 512
retries: 3
timeout: 30
author: operator
notes: notes.txt
channels:
  - pager
  - chat
  - mail
