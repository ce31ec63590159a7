"""The helper process, which confines and observes each run.

It also runs inside a container, so it uses only the standard library and relative imports. It starts once for every
proposal, so it avoids the slow imports (`typing`, `dataclasses`, `re`, `shutil`).
"""
