# about: GCC's compiler proper optimises one file; megabytes of code, much of it run once
# build: python3 $SRC > unit.c && ln -s "$(gcc -print-prog-name=cc1)" cc1
# run: ./cc1 -quiet -nostdinc -O2 unit.c -o -
for n in range(90):
    print(f"""
int filter{n}(int *v, int len, int k) {{
    int sum = {n};
    for (int i = 0; i < len; i++)
        for (int j = i; j < len; j += {n % 7 + 1})
            switch ((v[i] ^ v[j]) & 3) {{
            case 0: sum += v[j] * k; break;
            case 1: v[j] = sum / {n + 3}; break;
            default: sum ^= v[i] << {n % 5};
            }}
    return sum;
}}""")
