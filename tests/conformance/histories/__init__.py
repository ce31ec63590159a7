"""Edit histories with a known right undo, against which `evoundo.recover` is judged.

Every node of a document has an identity that the text does not show. `edits` draws histories that name nodes by it,
`knowable` keeps out those that the texts tell differently, `answers` replays the later edits without the change, and
`trial` compares. `models` says for each format what its documents hold and how they are written and read.
"""
