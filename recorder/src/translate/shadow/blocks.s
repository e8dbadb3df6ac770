// Marks blocks as live and as freed. The block is at rdi and has rsi bytes, and ebx is the order.

.Llayer: // r10b becomes the bit that starts a block, and r11b the bits of another layer, which stay.
    mov r10d, {START}
    xor r11d, r11d
    test ebx, {GUEST}
    jz .Ldone
    mov r10d, {GUEST_START}
    mov r11d, 3 * {START}
    ret

.Lfind_ends: // r9 and r8 become the places of the first and the last granule, rcx their distance, and dl the last's mark.
    lea r8, [rdi + rsi - 1]
    mov edx, r8d
    not edx
    and edx, 7
    test rsi, rsi
    jnz .Lfind_places
    mov r8, rdi
    mov edx, {ALL_BAD}
.Lfind_places:
    lea edx, [rdx + 2 * r10]
    mov rcx, r8
    shr rcx, 3
    mov r9, rdi
    shr r9, 3
    sub rcx, r9
    mov r9, rdi
    hunt_shadow_of r9
    hunt_shadow_of r8
    ret

.Lgrow: // The block stays in its place. If it has grown, only the new part is gone through.
    test rdi, rdi
    jz .Ldone
    call .Llayer
    call .Lfind_ends
    mov rax, r8
    sub rax, r9
    cmp rax, rcx
    jne .Lreopen
    test [r9], r10b
    jz .Lreopen
    lea ecx, [2 * r10 + {ALL_BAD}]
    test [r8], cl
    jz .Lreopen
    lea ecx, [2 * r10]
    mov rax, r8
.Lgrow_back:
    mov sil, [rax]
    and [rax], r11b
    cmp rax, r9
    je .Lgrown
    dec rax
    test sil, cl
    jz .Lgrow_back
.Lgrown:
    or [r9], r10b
    or [r8], dl
    jmp .Lfence
.Lreopen:
    mov rax, rdi
    jmp .Lmoved

.Lopen:
    test rdi, rdi
    jz .Ldone
    call .Llayer
    call .Lfind_ends
    and [r8], r11b
    and [r9], r11b
    or [r9], r10b
    or [r8], dl
    lea rax, [r9 + 1]
    sub rcx, 1
    jbe .Lfence
    mov edx, {MOST_MARKED}
    call .Lclamp
    sub rcx, 8
    jb .Lopen_few
.Lopen_words: // A page that is not written takes no memory.
    cmp qword ptr [rax], 0
    je .Lopen_next
    mov qword ptr [rax], 0
.Lopen_next:
    add rax, 8
    sub rcx, 8
    jae .Lopen_words
    mov qword ptr [rax + rcx], 0
    jmp .Lfence
.Lopen_few:
    add rcx, 8
    jz .Lfence
.Lopen_bytes:
    mov byte ptr [rax + rcx - 1], 0
    dec rcx
    jnz .Lopen_bytes

.Lfence: // What is unmarked beside a block is in no other, since each has marks at its ends. Memory that no allocator
         // was seen to map gets its first marks here: to the end of the page, or a granule beside a pool's object.
    lea ecx, [r8 + 1]
    neg ecx
    and ecx, 511
    cmp ecx, 1
    adc ecx, 0
    mov edx, r9d
    and edx, 511
    cmp edx, 1
    adc edx, 0
    mov eax, 4
    cmp edx, eax
    cmova edx, eax
    test r11d, r11d
    jz .Lfence_behind
    mov ecx, 1
    mov edx, 1
.Lfence_behind:
    inc r8
    cmp byte ptr [r8], 0
    jne .Lfence_before
    mov byte ptr [r8], {ALL_BAD}
    dec ecx
    jnz .Lfence_behind
.Lfence_before:
    dec r9
    cmp byte ptr [r9], 0
    jne .Ldone
    mov byte ptr [r9], {ALL_BAD}
    dec edx
    jnz .Lfence_before
    ret

.Lclose: // Needs no size, and does nothing where no live block starts.
    test rdi, rdi
    jz .Ldone
    call .Llayer
    mov rax, rdi
    hunt_shadow_of rax
    test [rax], r10b
    jz .Ldone
    test ebx, {GLIBC}
    jz .Lclose_all
    // glibc is about to unmap a chunk with this bit.
    test byte ptr [rdi - 8], 2
    jnz .Ldone
.Lclose_all:
    mov ecx, {MOST_MARKED}
    mov edx, ecx
    call .Lclamp
    add rcx, rax
    lea edi, [2 * r10]
    movabs r8, 0x0101010101010101 * {ALL_BAD}
    mov dl, [rax]
.Lclose_byte:
    mov esi, edx
    and esi, r11d
    or esi, {ALL_BAD}
    mov [rax], sil
    test dl, dil
    jnz .Ldone
    inc rax
.Lclose_words:
    cmp rax, rcx
    jae .Ldone
    mov rdx, [rax]
    test rdx, rdx
    jnz .Lclose_near
    mov [rax], r8
    add rax, 8
    jmp .Lclose_words
.Lclose_near:
    // The next block's start shows that this one's end is lost.
    test dl, r10b
    jz .Lclose_byte
    ret

.Lclamp: // Keeps the count rcx within rdx, and within what the shadow has from rax on.
    cmp rcx, rdx
    cmova rcx, rdx
    mov rdx, [rip + .Lstart]
    add rdx, [rip + .Lmask]
    inc rdx
    sub rdx, rax
    jae .Lclamp_to_end
    xor edx, edx
.Lclamp_to_end:
    cmp rcx, rdx
    cmova rcx, rdx
    ret
