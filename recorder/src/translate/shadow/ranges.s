// Looks up all that a routine, a `rep` instruction or a system call reads, and logs a range that has a marked byte.
// The range is at rdi and has rsi bytes, and ebx is the order.

.Lcheck_all: // rsi is a limit, and a text ends with its NUL.
    test ebx, {TEXT}
    jz .Lcheck
    test rsi, rsi
    jz .Ldone
    test ebx, {WIDE}
    jz .Lcheck_text
    xor eax, eax
.Lwide_text:
    add rax, 4
    cmp dword ptr [rdi + rax - 4], 0
    je .Lmeasured_text
    cmp rax, rsi
    jb .Lwide_text
    jmp .Lcheck
.Lcheck_text: // Aligned words cannot fault where their first byte does not.
    mov ecx, edi
    shl ecx, 3
    mov edx, 1
    shl rdx, cl
    dec rdx
    mov r8, rdi
    and r8, -8
    movabs r10, 0x0101010101010101
    movabs r11, 0x8080808080808080
    or rdx, [r8]
.Ltext_word:
    add r8, 8
    mov rcx, rdx
    sub rcx, r10
    not rdx
    and rcx, rdx
    mov rax, r8
    sub rax, rdi
    and rcx, r11
    jnz .Ltext_end
    cmp rax, rsi
    jae .Lcheck
    mov rdx, [r8]
    jmp .Ltext_word
.Ltext_end:
    bsf rcx, rcx
    shr ecx, 3
    lea rax, [rax + rcx - 7]
.Lmeasured_text:
    cmp rax, rsi
    cmovb rsi, rax

.Lcheck: // Keeps rbx, rsi and r9.
    mov edx, {MOST_COPIED}
.Lcheck_at_most: // Of more than rdx granules, only those and the last byte are looked up.
    call .Lis_clean
    jz .Ldone
    mov rax, gs:[{CURSOR}]
    mov rcx, [rip + .Lcounter]
    mov ecx, [rcx]
    mov [rax], ecx
    mov ecx, gs:[{READER}]
    shl ecx, {SITE_SHIFT}
    or ecx, {READ}
    mov [rax + 4], ecx
    mov [rax + 8], rdi
    mov [rax + 16], rsi
    mov ecx, gs:[{SYSCALL}]
    mov [rax + 24], ecx
    add rax, 4 + {READ_LEN}
    mov gs:[{CURSOR}], rax
    mov gs:[{PUBLISHED}], rax
    ret

.Lis_clean: // Sets the zero flag if so.
    test rsi, rsi
    jz .Ldone
    lea r8, [rdi + rsi - 1]
    mov rcx, r8
    shr rcx, 3
    mov rax, rdi
    shr rax, 3
    sub rcx, rax
    and rax, [rip + .Lmask]
    add rax, [rip + .Lstart]
    movabs r11, 0x0101010101010101 * {BAD}
    cmp rcx, 8
    jb .Lclean_few
    call .Lclamp
    jmp .Lclean_count
.Lclean_words:
    test [rax], r11
    jnz .Ldone
    add rax, 8
    sub rcx, 8
.Lclean_count:
    cmp rcx, 8
    jae .Lclean_words
.Lclean_few:
    and r11, [rax]
    shl ecx, 3
    mov edx, 1
    shl rdx, cl
    dec rdx
    test r11, rdx
    jnz .Ldone
    mov ecx, r8d
    and ecx, 7
    hunt_shadow_of r8
    add cl, [r8]
    test cl, {ALL_BAD}
    ret

.Lcompare: // Checks both operands up to their first difference.
    mov r9, gs:[{OPERANDS} + 16]
    test ebx, {TEXT}
    jnz .Lcompare_start
    cmp rsi, 4096
    ja .Lcompare_start
    mov edx, {MOST_COPIED}
    call .Lis_clean
    jnz .Lcompare_start
    xchg rdi, r9
    mov edx, {MOST_COPIED}
    call .Lis_clean
    xchg rdi, r9
    jz .Ldone
.Lcompare_start:
    xor r8d, r8d
    movabs r10, 0x0101010101010101
.Lcompare_words: // Eight bytes at a time, while they are equal and within their pages.
    lea r11, [r8 + 8]
    cmp r11, rsi
    ja .Lcompare_bytes
    lea eax, [rdi + r8 + 7]
    test eax, 4096 - 8
    jz .Lcompare_bytes
    lea eax, [r9 + r8 + 7]
    test eax, 4096 - 8
    jz .Lcompare_bytes
    mov rax, [rdi + r8]
    cmp rax, [r9 + r8]
    jne .Lcompare_bytes
    test ebx, {TEXT}
    jz .Lcompare_next
    mov rcx, rax
    sub rcx, r10
    not rax
    and rax, rcx
    shr rax, 7
    test rax, r10
    jnz .Lcompare_bytes
.Lcompare_next:
    mov r8, r11
    jmp .Lcompare_words
.Lcompare_bytes:
    cmp r8, r11
    je .Lcompare_words
    cmp r8, rsi
    jae .Lcompared
    movzx eax, byte ptr [rdi + r8]
    movzx ecx, byte ptr [r9 + r8]
    inc r8
    cmp eax, ecx
    jne .Lcompare_case
    test eax, eax
    jnz .Lcompare_bytes
    test ebx, {TEXT}
    jz .Lcompare_bytes
    test ebx, {WIDE}
    jz .Lcompared
    test r8b, 3
    jnz .Lcompare_bytes
    cmp dword ptr [rdi + r8 - 4], 0
    jne .Lcompare_bytes
    jmp .Lcompared
.Lcompare_case:
    test ebx, {ANY_CASE}
    jz .Lcompared
    xor ecx, eax
    cmp ecx, 0x20
    jne .Lcompared
    or eax, 0x20
    sub eax, 0x61
    cmp eax, 26
    jb .Lcompare_bytes
.Lcompared:
    mov rsi, r8
    call .Lcheck
    mov rdi, r9
    jmp .Lcheck

.Lrepeated: // After a string instruction. The operands are rsi and rdi as they were before it, and an element's size.
    mov rax, gs:[{SAVED} + 8 * 4]
    cmp rax, gs:[{AWAITED}]
    jbe .Lrepeated_done
    mov ebx, gs:[{REPEATING}]
    test bl, {THROUGH_RSI}
    jz .Lrepeated_rdi
    mov rdi, gs:[{OPERANDS}]
    mov rsi, gs:[{SAVED} + 8 * 6]
    call .Lcheck_between
.Lrepeated_rdi:
    test bl, {THROUGH_RDI}
    jz .Lrepeated_done
    mov rdi, gs:[{OPERANDS} + 8]
    mov rsi, gs:[{SAVED} + 8 * 7]
    call .Lcheck_between
.Lrepeated_done:
    mov qword ptr gs:[{REPEATING}], 0
    ret
.Lcheck_between:
    sub rsi, rdi
    jae .Lcheck
    add rdi, rsi
    add rdi, gs:[{OPERANDS} + 16]
    neg rsi
    jmp .Lcheck
