# about: CPython encodes, decodes and sorts records, with every object on the malloc heap
# run: env PYTHONMALLOC=malloc PYTHONHASHSEED=0 /usr/bin/python3 $SRC
import json

records = [{"id": i, "name": f"item-{i * 7919 % 10007}", "tags": [i % 3, i % 5]} for i in range(60000)]
for _ in range(3):
    records = json.loads(json.dumps(records))
    records.sort(key=lambda record: (record["name"], record["id"]))
print(len(records), records[0], records[-1])
