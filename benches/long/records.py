# Encodes, decodes and sorts records, so the heap grows to half a million live blocks and 174 million writes a round.
import ctypes
import json
import sys

records = [
    {"id": i, "name": f"item-{i * 7919 % 10007}", "tags": [i % 3, i % 5]} for i in range(60000 * int(sys.argv[1]))
]
for _ in range(3):
    records = json.loads(json.dumps(records))
    records.sort(key=lambda record: (record["name"], record["id"]))
# The records stay live to the end.
ctypes.CDLL(None).exit(0)
