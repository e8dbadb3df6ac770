# about: bzip2 sorts the rotations of 4 MB of text, a byte or a word at a time
# build: python3 $SRC > words.txt
# run: bzip2 -9 -c words.txt
# needs: bzip2
import random

rng = random.Random(2)
words = ["".join(rng.choices("etaoinshrdlu", k=rng.randint(2, 9))) for _ in range(9000)]
print(" ".join(rng.choices(words, k=620000)))
