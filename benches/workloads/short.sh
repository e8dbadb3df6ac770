#!/bin/sh
# about: a script starts 450 short programs, as a test suite does
# run: sh $SRC
for round in $(seq 150); do
    seq "$round" | sort -r | sed -n 1p
done
