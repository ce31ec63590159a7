"""An agent's memory in a real vector store: `memory.py KIND FOLDER VERB ID...`, or one such call a line on stdin."""

import json
import pickle
import sys
from datetime import timedelta
from pathlib import Path

held = []


def vector(id):
    return [float(sum(id.encode())), float(len(id))]


def chroma(folder, verb, ids):
    import chromadb

    if verb == "open":
        return held.append(chromadb.PersistentClient(folder))
    if verb == "close":
        return held.pop().close()
    client = chromadb.PersistentClient(folder)
    try:
        notes = client.get_or_create_collection("other" if verb == "elsewhere" else "notes", embedding_function=None)
        if verb == "drop":
            return client.delete_collection("notes")
        if verb in ("add", "elsewhere"):
            notes.add(ids, [*map(vector, ids)], documents=ids)
        elif verb == "delete":
            notes.delete(ids)
        elif verb == "settle":  # from now on, the index is saved after every second write
            notes.modify(configuration={"hnsw": {"sync_threshold": 2}})
        found = notes.query([[0.0, 0.0]], n_results=99)["ids"][0]
        assert sorted(found) == sorted(notes.get(include=["embeddings"])["ids"]), "its index and its rows differ"
        return sorted(found)
    finally:
        client.close()


def lance(folder, verb, ids):
    import lancedb

    db, rows = lancedb.connect(folder), [{"id": id, "vector": vector(id)} for id in ids]
    name = "other" if verb == "elsewhere" else "notes"
    if not Path(folder, f"{name}.lance").exists():
        db.create_table(name, rows)
    elif verb in ("add", "elsewhere"):
        db.open_table(name).add(rows)
    elif verb == "delete":
        db.open_table(name).delete(f"id = '{ids[0]}'")
    elif verb == "settle":
        db.open_table(name).optimize(cleanup_older_than=timedelta(0))
    return sorted(row["id"] for row in db.open_table(name).search([0.0, 0.0]).limit(99).to_list())


def faiss(folder, verb, ids):
    import faiss
    import numpy

    file, names = Path(folder, "index.faiss"), Path(folder, "index.pkl")
    index = faiss.read_index(str(file)) if file.exists() else faiss.IndexFlatL2(2)
    known = pickle.loads(names.read_bytes()) if names.exists() else []
    if verb == "add":
        index.add(numpy.array([*map(vector, ids)], "float32"))
        file.parent.mkdir(exist_ok=True)
        faiss.write_index(index, str(file))
        names.write_bytes(pickle.dumps(known := known + ids))
    assert [index.reconstruct(n).tolist() for n in range(index.ntotal)] == [*map(vector, known)]
    return sorted(known)


def answer(kind, folder, verb, *ids):
    return globals()[kind](folder, verb, [*ids])


if __name__ == "__main__":
    if sys.argv[1:]:
        answer(*sys.argv[1:])
        sys.exit()
    for line in sys.stdin:
        try:
            print(json.dumps(answer(*json.loads(line))), flush=True)
        except Exception as error:
            print(json.dumps(f"unreadable: {error!r}"), flush=True)
