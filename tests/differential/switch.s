# run_from_before(code): loads the machine from `before`, calls `code`, and saves the machine in `after`.
# VECTOR_LEN is the length of the processor's vector registers in bytes.
        .intel_syntax noprefix
        .set FLAGS, 128
        .set MXCSR, 136
        .set MASKS, 144
        .set VECTORS, 208

        .macro transfer save, operation, register, offset
        .if \save
        \operation [rip + after + \offset], \register
        .else
        \operation \register, [rip + before + \offset]
        .endif
        .endm

        .macro registers save
        .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
        .if VECTOR_LEN == 64
        transfer \save, vmovups, zmm\n, VECTORS+64*\n
        .elseif VECTOR_LEN == 32 && \n < 16
        transfer \save, vmovups, ymm\n, VECTORS+64*\n
        .elseif \n < 16
        transfer \save, movups, xmm\n, VECTORS+64*\n
        .endif
        .if VECTOR_LEN == 64 && \n < 8
        transfer \save, kmovq, k\n, MASKS+8*\n
        .endif
        .endr
        .set at, 0
        .irp name, rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15
        .if \save || at != 32
        transfer \save, mov, \name, at
        .endif
        .set at, at + 8
        .endr
        .endm

        .text
        .globl run_from_before
run_from_before:
        .irp name, rbx,rbp,r12,r13,r14,r15
        push \name
        .endr
        mov [rip + own_rsp], rsp
        mov [rip + code], rdi
        # A stack at a fixed address, so that rsp can be compared too.
        lea rsp, [rip + stack_top]
        ldmxcsr [rip + before + MXCSR]
        registers 0
        push qword ptr [rip + before + FLAGS]
        popfq
        call [rip + code]
        pushfq
        pop qword ptr [rip + after + FLAGS]
        registers 1
        stmxcsr [rip + after + MXCSR]
        cld
        mov rsp, [rip + own_rsp]
        .irp name, r15,r14,r13,r12,rbp,rbx
        pop \name
        .endr
        ret

        .bss
        .balign 64
        .skip 65536
stack_top:
own_rsp: .skip 8
code:   .skip 8
# The rounds that a sequence's loop has left.
rounds: .skip 8

        .section .note.GNU-stack, "", @progbits
