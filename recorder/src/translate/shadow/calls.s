// The calls whose returns are awaited: those of allocators and of string routines. No load below one is logged.
//
// A signal abandons this code wherever it is, and the program's instruction starts again. So a call is noted before
// the long part of the work and forgotten before that of its return, which are then not tried a second time.

.Lawait: // Notes the call at the program's rsp, with rdi and rsi. A jump to another routine leaves the first noted.
    mov rax, gs:[{SAVED} + 8 * 4]
    xor ecx, ecx
    cmp qword ptr gs:[{AWAITED}], 0
    cmovne ecx, dword ptr gs:[{DEPTH}]
    and ecx, {DEEPEST}
    jz .Lawait_push
.Lawait_drop_ended:
    cmp gs:[{CALLS} + rcx], rax
    ja .Lawait_push
    je .Lawait_same
    sub ecx, {CALL_LEN}
    jnz .Lawait_drop_ended
.Lawait_push:
    cmp ecx, {DEEPEST}
    je .Lawait_set
    add ecx, {CALL_LEN}
.Lawait_note:
    mov gs:[{CALLS} + rcx], rax
    mov gs:[{CALLS} + rcx + 8], ebx
    mov eax, gs:[{READER}]
    mov gs:[{CALLS} + rcx + 12], eax
    mov gs:[{CALLS} + rcx + 16], rdi
    mov gs:[{CALLS} + rcx + 24], rsi
.Lawait_set:
    mov gs:[{DEPTH}], rcx
    mov rax, gs:[{CALLS} + rcx]
    mov gs:[{AWAITED}], rax
.Ldone:
    ret
.Lawait_same: // A pool or an operator that jumps to `malloc` has no layer of its own.
    test dword ptr gs:[{CALLS} + rcx + 8], {GUEST}
    jnz .Lawait_note
    jmp .Lawait_set

.Lenter_allocator: // The operands are a pointer, and the two factors of a size. The fourth becomes the pointer's marks.
    mov ebx, gs:[{ORDER}]
    mov rdi, gs:[{OPERANDS}]
    mov esi, {START} // An outer routine of the allocator has closed the block already.
    mov rax, gs:[{SAVED} + 8 * 4]
    cmp rax, gs:[{AWAITED}]
    jbe .Lallocator_marks
    cmp bl, {FREE}
    jne .Lallocator_marks
    mov rax, rdi
    hunt_shadow_of rax
    movzx esi, byte ptr [rax]
.Lallocator_marks:
    mov gs:[{OPERANDS} + 24], rsi
    mov rsi, gs:[{OPERANDS} + 8]
    imul rsi, gs:[{OPERANDS} + 16]
    call .Lawait
    cmp bl, {FREE}
    je .Lclose
    ret

.Lenter_reader: // The operands are a pointer and its limit, and a second pair.
    mov rax, gs:[{SAVED} + 8 * 4]
    cmp rax, gs:[{AWAITED}]
    jbe .Ldone
    mov ebx, gs:[{ORDER}]
    mov rdi, gs:[{OPERANDS}]
    mov rsi, gs:[{OPERANDS} + 8]
    test ebx, {WIDE}
    jz .Lreader_await
    mov rax, -1
    shr rax, 2
    cmp rsi, rax
    cmova rsi, rax
    shl rsi, 2
.Lreader_await:
    call .Lawait
    cmp bl, {COMMON}
    je .Lcompare
    cmp bl, {ALL}
    jne .Lreader_second
    call .Lcheck_all
.Lreader_second:
    test ebx, {SECOND}
    jz .Ldone
    mov rdi, gs:[{OPERANDS} + 16]
    mov rsi, gs:[{OPERANDS} + 24]
    jmp .Lcheck_all

.Lreturned:
    mov ecx, gs:[{DEPTH}]
    and ecx, {DEEPEST}
    jz .Lawait_set
    mov rdx, gs:[{CALLS} + rcx]
    mov ebx, gs:[{CALLS} + rcx + 8]
    mov eax, gs:[{CALLS} + rcx + 12]
    mov gs:[{READER}], eax
    mov rdi, gs:[{CALLS} + rcx + 16]
    mov rsi, gs:[{CALLS} + rcx + 24]
    sub ecx, {CALL_LEN}
    call .Lawait_set
    cmp rdx, gs:[{SAVED} + 8 * 4]
    jne .Ldone
    mov rax, gs:[{SAVED}]
    cmp bl, {ALLOCATE}
    je .Lopen_result
    cmp bl, {COUNTED}
    jb .Ldone
    je .Lcounted
    cmp bl, {FOUND}
    je .Lfound
    cmp bl, {FOUND_LAST}
    je .Lfound_last
    cmp bl, {RESIZE}
    je .Lresized
    cmp bl, {MEASURE}
    je .Lmeasured
    cmp bl, {ALLOCATE_THROUGH}
    jne .Ldone
    // The program's own routines may return anything for success.
    test ebx, {GUEST}
    jnz .Lstored
    test eax, eax
    jnz .Ldone
.Lstored:
    test rdi, rdi
    jz .Ldone
    mov rax, [rdi]
.Lopen_result:
    mov rdi, rax
    jmp .Lopen

.Lmeasured:
    mov rsi, rax
    mov rax, rdi
    hunt_shadow_of rax
    test byte ptr [rax], {START}
    jnz .Lgrow
    ret

.Lresized:
    cmp rax, rdi
    je .Lgrow
    test rax, rax
    jnz .Lmoved
    test rsi, rsi
    jnz .Ldone
.Lmoved:
    push rax
    push rsi
    call .Lclose
    pop rsi
    pop rdi
    jmp .Lopen

.Lcounted:
    test ebx, {WIDE}
    jz .Lup_to_element
    shl rax, 2
    jmp .Lup_to_element
.Lfound:
    test rax, rax
    jz .Lcheck_all
    sub rax, rdi
.Lup_to_element: // rax is its offset.
    lea rcx, [rax + 4]
    inc rax
    test ebx, {WIDE}
    cmovnz rax, rcx
    cmp rax, rsi
    cmovb rsi, rax
    jmp .Lcheck

.Lfound_last:
    test rax, rax
    jz .Lcheck
    add rsi, rdi
    mov rdi, rax
    sub rsi, rax
    jmp .Lcheck
