// build: cc -g -nostdlib -static -fno-stack-protector $SRC -o app
// A static program without a libc.
void _start(void) {
    long result;
    asm volatile("syscall" : "=a"(result) : "a"(1), "D"(1), "S"("bare\n"), "d"(5) : "rcx", "r11");
    asm volatile("syscall" : : "a"(60), "D"(5));
}
