// XEN_ELFNOTE_PHYS32_ENTRY: tells QEMU's -kernel where to start.
.pushsection .note.pvh, "a", @note
    .balign 4
    .long 4, 8, 18
    .asciz "Xen"
    .quad hata_pvh_start + {to_physical}
.popsection

.pushsection .hata_args, "a"
.global hata_arguments
hata_arguments:
    .zero {argument_bytes}
.popsection

.pushsection .text.hata_entry, "ax"

// PVH starts here: 32-bit protected mode, paging off, the start information in %ebx.
.code32
hata_pvh_start:
    cli
    movl %ebx, %edi
    movl $0x80000001, %eax
    cpuid
    btl $29, %edx                       // long mode
    jnc pvh_refuse
    lgdt pvh_gdt_pointer + {to_physical}
    movl $(pvh_pml4 + {to_physical}), %eax
    movl %eax, %cr3
    movl $0x20, %eax                    // CR4.PAE
    movl %eax, %cr4
    movl $0xc0000080, %ecx              // EFER
    rdmsr
    orl $0x100, %eax                    // long mode
    wrmsr
    movl $0x80000001, %eax              // CR0.PG and PE
    movl %eax, %cr0
    ljmp $8, $(2f + {to_physical})

// What `fatal` does, for a CPU that cannot run compiled code.
pvh_refuse:
    movl $(pvh_refusal + {to_physical}), %esi
    movl $(pvh_refusal_end - pvh_refusal), %ecx
    movw ${console_port}, %dx
    cld
    rep outsb
    movb ${fatal_status}, %al
    outb %al, ${status_port}
    outb %al, ${exit_port}
    hlt
pvh_refusal:
    .ascii "hata: fatal: this CPU has no 64-bit mode\n"
pvh_refusal_end:

.code64
2:  movl %edi, %edi
    movq ${from_pvh}, %rsi
    movq $3f, %rax
    jmp *%rax

// The BIOS and UEFI loader starts here: long mode, its description of the machine in %rdi.
.global _start
_start:
    cli
    movq ${from_loader}, %rsi
3:  movq $boot_stack_top, %rsp

// Turns SSE on, which compiled code takes for granted, and calls %rsi.
.global hata_enter_rust
hata_enter_rust:
    movq %cr0, %rax
    andq $~0xc, %rax                    // clear EM and TS
    orq $0x2, %rax                      // MP
    movq %rax, %cr0
    movq %cr4, %rax
    orq $0x600, %rax                    // OSFXSR and OSXMMEXCPT
    movq %rax, %cr4
    cld
    xorl %ebp, %ebp
    call *%rsi
.popsection

// PVH's first page tables map the low 4 GiB at zero and at the direct map, and the low 1 GiB where the image is linked.
// 0x23 is present, writable and accessed; 0xc0 adds dirty and 2 MiB.
.pushsection .data.hata_entry, "aw"
.balign 4096
pvh_pml4:
    .quad pvh_low + {to_physical} + 0x23
    .zero 8 * 255
    .quad pvh_low + {to_physical} + 0x23
    .zero 8 * 254
    .quad pvh_high + {to_physical} + 0x23
pvh_low:
    .irp gib, 0, 1, 2, 3
        .quad pvh_directories + {to_physical} + 4096 * \gib + 0x23
    .endr
    .zero 8 * 508
pvh_high:
    .zero 8 * 510
    .quad pvh_directories + {to_physical} + 0x23, 0
pvh_directories:
    .set large_page, 0
    .rept 4 * 512
        .quad (large_page << 21) + 0x23 + 0xc0
        .set large_page, large_page + 1
    .endr
pvh_gdt:
    .quad 0, 0x00af9b000000ffff         // 64-bit code
pvh_gdt_pointer:
    .word 15
    .long pvh_gdt + {to_physical}
.popsection

.pushsection .boot_stack, "aw", @nobits
.balign 16
    .zero {boot_stack_bytes}
boot_stack_top:
.popsection
