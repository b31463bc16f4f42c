/* Runs one instruction for each record on its input, and writes the record back with the state after it.
   The layout of a record is in processor_tests.rs. */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

struct {
    unsigned char saved[512], upper[256];
    unsigned long general[16], flags, signal;
    unsigned char memory[256], code[15], length;
} record __attribute__((aligned(16)));
unsigned char own_state[512] __attribute__((aligned(16)));
unsigned char *code = (void *)0x10000000, *memory = (void *)0x10002000;
unsigned long own_stack;
int has_avx;
static sigjmp_buf escape;
void enter(void), back(void);

#define EACH_VECTOR(line) "cmpl $0, has_avx(%rip)\n je 1f\n .irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n" line "\n.endr\n1:\n"
#define EACH_GENERAL(line) \
    ".set at, 768\n .irp r,rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15\n" line "\n.set at, at+8\n.endr\n"
__asm__(".text\n enter:\n .irp r,rbx,rbp,r12,r13,r14,r15\n push %\\r\n .endr\n"
        "mov %rsp, own_stack(%rip)\n fxsave own_state(%rip)\n fxrstor record(%rip)\n"
        EACH_VECTOR("vinsertf128 $1, record+512+16*\\n(%rip), %ymm\\n, %ymm\\n")
        "pushq record+896(%rip)\n popfq\n"
        EACH_GENERAL("mov record+at(%rip), %\\r")
        "jmp *code(%rip)\n back:\n"
        EACH_GENERAL("mov %\\r, record+at(%rip)")
        "mov own_stack(%rip), %rsp\n pushfq\n popq record+896(%rip)\n cld\n fxsave record(%rip)\n"
        EACH_VECTOR("vextractf128 $1, %ymm\\n, record+512+16*\\n(%rip)")
        "fxrstor own_state(%rip)\n .irp r,r15,r14,r13,r12,rbp,rbx\n pop %\\r\n .endr\n ret\n");

static void on_fault(int signal) {
    record.signal = signal;
    siglongjmp(escape, 1);
}

int main(void) {
    static char signal_stack[1 << 16];
    stack_t stack = {.ss_sp = signal_stack, .ss_size = sizeof signal_stack};
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = SA_ONSTACK | SA_NODEFER};
    int faults[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE};
    sigaltstack(&stack, 0);
    for (int i = 0; i < 4; i++) sigaction(faults[i], &action, 0);
    has_avx = __builtin_cpu_supports("avx");
    if (mmap(code, 0x3000, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != code) return 1;
    while (fread(&record, sizeof record, 1, stdin)) {
        void (*address)(void) = back;
        memcpy(code, record.code, record.length);
        memcpy(code + record.length, "\xff\x25\0\0\0\0", 6); /* A jump to the address that follows it. */
        memcpy(code + record.length + 6, &address, sizeof address);
        memcpy(memory, record.memory, sizeof record.memory);
        if (!sigsetjmp(escape, 0)) enter();
        memcpy(record.memory, memory, sizeof record.memory);
        fwrite(&record, sizeof record, 1, stdout);
    }
    return 0;
}
