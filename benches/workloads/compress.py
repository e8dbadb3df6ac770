# about: xz compresses 2 MB of text; scattered writes into a few very large blocks
# build: python3 $SRC > words.txt
# run: xz -6 -T1 -c words.txt
import random

rng = random.Random(1)
words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(20000)]
print(" ".join(rng.choices(words, k=300000)))
