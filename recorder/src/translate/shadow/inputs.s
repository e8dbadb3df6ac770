// Checks what a system call is about to read. rbx is its row of the table.

.Linputs:
    // The kernel answers a bad pointer with an error, so a check that has faulted is left out at the next try.
    xor eax, eax
    cmp gs:[{FAULTED}], rax
    mov gs:[{FAULTED}], rax
    jne .Ldone
    mov eax, gs:[{SITE}]
    mov gs:[{READER}], eax
.Linput:
    movzx eax, byte ptr [rbx + 1]
    mov rdi, gs:[{SAVED} + 8 * rax]
    movzx eax, byte ptr [rbx + 2]
    mov esi, gs:[{SAVED} + 8 * rax]
    test rdi, rdi
    jz .Linput_next
    call .Lone_input
.Linput_next:
    add rbx, {ENTRY_LEN}
    cmp byte ptr [rbx], 0
    jne .Linput
    ret

.Lone_input:
    movzx ecx, byte ptr [rbx + 3]
    mov al, [rbx]
    cmp al, {INPUT_TEXT}
    je .Lpath
    cmp al, {INPUT_TEXTS}
    je .Lpaths
    cmp al, {INPUT_VECTORS}
    je .Lvectors
    cmp al, {INPUT_MESSAGE}
    je .Lmessage
    cmp al, {INPUT_ARRAY}
    je .Larray
    mov esi, 1
.Larray:
    imul rsi, rcx
.Lbuffer: // A large buffer is given again and again, for as long as the kernel takes only a part.
    test rdi, rdi
    jz .Ldone
    mov edx, {MOST_SENT}
    jmp .Lcheck_at_most

.Lpath: // Some programs pass a bad pointer to learn that it is one, so only a text near marks is read.
    mov esi, 4096
    mov edx, esi
    call .Lis_clean
    jz .Ldone
    jmp .Lcheck_text

.Lpaths:
    push rdi
    mov r9, rdi
.Lnext_path:
    mov rdi, [r9]
    add r9, 8
    test rdi, rdi
    jz .Lpaths_list
    call .Lhas_room
    jae .Lpaths_list
    call .Lpath
    jmp .Lnext_path
.Lpaths_list:
    pop rdi
    mov rsi, r9
    sub rsi, rdi
    jmp .Lbuffer

.Lmessage:
    mov r9, rdi
    mov esi, 56
    call .Lbuffer
    mov rdi, [r9]
    mov esi, [r9 + 8]
    call .Lbuffer
    mov rdi, [r9 + 32]
    mov rsi, [r9 + 40]
    call .Lbuffer
    mov rdi, [r9 + 16]
    mov rsi, [r9 + 24]
.Lvectors:
    cmp rsi, 1024
    ja .Ldone
    shl esi, 4
    mov r9, rdi
    lea r10, [rdi + rsi]
    call .Lbuffer
.Lnext_vector:
    cmp r9, r10
    jae .Ldone
    call .Lhas_room
    jae .Ldone
    mov rdi, [r9]
    mov rsi, [r9 + 8]
    add r9, 16
    call .Lbuffer
    jmp .Lnext_vector

.Lhas_room: // Sets the carry flag if so. A list could fill more than the slack of the log.
    mov rax, gs:[{CURSOR}]
    sub rax, 256
    cmp rax, gs:[{LIMIT}]
    ret
