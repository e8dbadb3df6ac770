// Takes stores of up to 16 bytes, stamps that say nothing new, calls and returns. It declines whatever is odd about one.
//
// rdi: the `Machine`    r8: the record    r9: the row    r10: the innermost level    r11: its path, in the high half
// r12: the hot sites    r13: the top of the pages' table    r14: the rows' words    r15: the claims

.macro hunt_prepare // Other cores have had the log and the rows, and one store that waits holds up all later ones.
    prefetcht0 [r8 + 1024]
    prefetchw [r14 + 8 * r9 + 384]
    prefetchw [r14 + 8 * r9 + 384 + {VALUES}]
    prefetchw [r14 + 8 * r9 + 384 + {TAGS}]
.endm

.macro hunt_keep skip // rcx is the address and rdx the site. rsi becomes the row's tag, and the claim is stored.
    mov rax, rcx
    shr rax, {DIRECTORY_SHIFT}
    cmp rax, {DIRECTORIES}
    jae 9f
    mov esi, ecx
    shr esi, {PAGE_SHIFT}
    movzx esi, si
    add esi, [r13 + 4 * rax]
    mov rax, [rdi + {LEAVES}]
    mov eax, [rax + 4 * rsi]
.if {ALL_WRITES} == 0
    test eax, eax
    jz \skip
.endif
.if {INSIDE} == 0
    shl rax, {PAGE_SHIFT}
    mov esi, ecx
    and esi, (1 << {PAGE_SHIFT}) - 8
    or rax, rsi
    shl rax, 16 - 3
    mov esi, ecx
    and esi, 7
    add sil, [rdx + {SIZE}]
    or rax, rsi
    mov [r15 + 8 * r9], rax
.endif
    mov esi, [rdx + {LABELS} + 4 * {INSIDE}]
    test esi, esi
    jz 9f
    or rsi, r11
    js 9f
    hunt_prepare
    mov [r14 + 8 * r9], rcx
    mov [r14 + 8 * r9 + {TAGS}], rsi
.endm

.macro hunt_find_site // eax is the header. rdx becomes its site, and rcx the base with the displacement.
    mov edx, eax
    shr edx, {SITE_SHIFT}
    cmp rdx, [rdi + {SITES}]
    jae 9f
    shl edx, 4
    add rdx, r12
    cmp al, [rdx + {TAKES}]
    jne 9f
    movsxd rcx, dword ptr [rdx + {DISPLACEMENT}]
    add rcx, [r8 + 4]
.endm

.macro hunt_next len
    add r8, \len
    cmp r8, [rdi + {END}]
    jb 2b
    jmp 9f
.endm

    mov r11d, [r10 + {PATH}]
    shl r11, 32
    .p2align 5
2:  mov eax, [r8]
    cmp al, {SCALAR}
    jne 4f
    hunt_find_site
    hunt_keep 3f
    mov rax, [r8 + 12]
    mov [r14 + 8 * r9 + {VALUES}], rax
    inc r9
3:  hunt_next 20

    // Fields within one page, each in a lane. esi is their number.
4:  mov ecx, eax
    and ecx, {KIND_MASK}
    cmp ecx, [rdi + {FIELDS}]
    jne 4f
    movzx esi, al
    shr esi, 4
    dec esi
    jle 9f
    shr eax, {SITE_SHIFT}
    lea ecx, [rax + 3]
    cmp rcx, [rdi + {SITES}]
    jae 9f
    shl eax, 4
    vmovdqa xmm0, [r12 + rax]
    vinserti128 ymm0, ymm0, [r12 + rax + 32], 1
    vmovdqa xmm1, [r12 + rax + 16]
    vinserti128 ymm1, ymm1, [r12 + rax + 48], 1
    vpunpckhqdq ymm2, ymm0, ymm1 // the sites' second words
    vpunpcklqdq ymm0, ymm0, ymm1 // their labels
    vpbroadcastq ymm1, qword ptr [r8 + 4]
    vpmuldq ymm3, ymm2, [rdi]
    vpaddq ymm1, ymm1, ymm3 // the addresses
    vpbroadcastq ymm3, xmm1
    vpxor ymm3, ymm3, ymm1
    vpsrlq ymm3, ymm3, {PAGE_SHIFT}
    vpand ymm4, ymm2, [rdi + 32]
    vpxor ymm4, ymm4, [rdi + 64]
    vpor ymm3, ymm3, ymm4
    vpxor xmm5, xmm5, xmm5
    vpcmpeqq ymm3, ymm3, ymm5
    vmovmskpd eax, ymm3
    not eax
    rep bsf eax, eax
    cmp eax, esi
    jb 8f
    vmovq rcx, xmm1
    mov rax, rcx
    shr rax, {DIRECTORY_SHIFT}
    cmp rax, {DIRECTORIES}
    jae 8f
    shr ecx, {PAGE_SHIFT}
    movzx ecx, cx
    add ecx, [r13 + 4 * rax]
    mov rax, [rdi + {LEAVES}]
    mov edx, [rax + 4 * rcx]
.if {ALL_WRITES} == 0
    test edx, edx
    jz 3f
.endif
.if {INSIDE}
    vpsrlq ymm0, ymm0, 32
.else
    vpblendd ymm0, ymm0, ymm5, 0xaa
    shl rdx, {PAGE_SHIFT} + 16 - 3
    vmovq xmm3, rdx
    vpbroadcastq ymm3, xmm3
    vpand ymm4, ymm1, [rdi + 96]
    vpsllq ymm4, ymm4, 16 - 3
    vpor ymm3, ymm3, ymm4
    vpand ymm4, ymm1, [rdi + 128]
    vpor ymm3, ymm3, ymm4
    vpsllq ymm2, ymm2, 56 - 8 * ({SIZE} - 8)
    vpsrlq ymm2, ymm2, 56
    vpaddq ymm3, ymm3, ymm2
    vmovdqu [r15 + 8 * r9], ymm3
.endif
    vpcmpeqq ymm3, ymm0, ymm5
    vmovmskpd eax, ymm3
    or eax, 16
    rep bsf eax, eax
    cmp eax, esi
    jb 8f
    test r11, r11
    js 8f
    vmovq xmm3, r11
    vpbroadcastq ymm3, xmm3
    vpor ymm0, ymm0, ymm3
    hunt_prepare
    vmovdqu ymm2, [r8 + 12]
    vmovdqu [r14 + 8 * r9], ymm1
    vmovdqu [r14 + 8 * r9 + {TAGS}], ymm0
    vmovdqu [r14 + 8 * r9 + {VALUES}], ymm2
    add r9, rsi
3:  vzeroupper
    lea rsi, [8 * rsi + 12]
    hunt_next rsi
8:  vzeroupper
    jmp 9f

4:  cmp eax, [rdi + {KEY}]
    jne 4f
    hunt_next 4

4:  cmp al, {CALL}
    jne 4f
.if {ALL_WRITES}
    jmp 9f
.endif
    mov rsi, [r8 + 4]
    sub rsi, 8
    cmp rsi, [r10]
    jae 9f
    cmp rsi, [rdi + {FLOOR}]
    jb 9f
    cmp r10, [rdi + {DEEPEST}]
    jae 9f
    or rax, r11
    mov rcx, rax
    imul rcx, [rdi + {MULTIPLIER}]
    shr rcx, {HASH_SHIFT} - 5
    and rcx, [rdi + {BUCKET_MASK}]
    add rcx, [rdi + {BUCKETS}]
    mov r11, [rcx + 8]
    cmp rax, [rcx]
    jne 6f
5:  add r10, {LEVEL_LEN}
    mov [r10], rsi
    mov [r10 + 8], r11
    mov eax, [rdi + {SERIAL}]
    inc eax
    mov [rdi + {SERIAL}], eax
    mov [r10 + 16], rax
    shr r11, 32
    shl r11, 32
    hunt_next 12
6:  mov r11, [rcx + 24]
    cmp rax, [rcx + 16]
    je 5b
    // It has no path yet, and keeps its site's number.
    shr eax, {SITE_SHIFT}
    movabs r11, {UNNAMED} << 32
    or r11, rax
    jmp 5b

4:  cmp eax, [rdi + {RETURN}]
    jne 4f
    mov rax, [r8 + 4]
    cmp rax, [r10]
    jne 9f
    cmp byte ptr [r10 + {SPECIAL}], 0
    jne 9f
    cmp r10, [rdi + {GUARD}]
    jbe 9f
    sub r10, {LEVEL_LEN}
    mov r11d, [r10 + {PATH}]
    shl r11, 32
    hunt_next [rdi+{RETURN_LEN}]

    // A scalar with an index, or a pair without.
4:  cmp al, {SCALAR} + 16
    jne 9f
    hunt_find_site
    movzx eax, byte ptr [rdx + {SCALE}]
    imul rax, [r8 + 12]
    add rcx, rax
    hunt_keep 3f
    mov rax, [r8 + 20]
    cmp byte ptr [rdx + {SIZE}], 8
    jbe 5f
    mov rcx, [r14 + {PAIR_COUNT}]
    inc qword ptr [r14 + {PAIR_COUNT}]
    shl rcx, 4
    mov [r14 + rcx + {PAIRS}], r9
    mov [r14 + rcx + {PAIRS} + 8], rax
    mov rax, [r8 + 12]
5:  mov [r14 + 8 * r9 + {VALUES}], rax
    inc r9
3:  hunt_next 28

9:
.purgem hunt_prepare
.purgem hunt_keep
.purgem hunt_find_site
.purgem hunt_next
