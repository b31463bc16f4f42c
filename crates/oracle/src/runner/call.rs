//! Calling foreign code on a stack of its own, and coming back when it crashes or hangs.

use std::ffi::c_void;
use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};

use super::memory;

const STACK: u64 = 0x1f00_0000_0000;
const STACK_BYTES: u64 = 8 << 20;
/// At the top of the stack.
const ARGUMENT_BYTES: u64 = 1024;
const TICK_MS: u64 = 10;
/// A call that sleeps or blocks uses no processor time, so it gets this many times its patience by the clock.
const CLOCK_FACTOR: u64 = 20;

/// The registers going in and coming out, as the System V convention has them.
#[repr(C)]
pub(super) struct Registers {
    pub ints: [u64; 6],
    pub floats: [u64; 8],
    pub rax: u64,
    pub xmm0: u64,
    pub mxcsr: u32,
    pub x87_control: u16,
}

const USUAL_MXCSR: u32 = 0x1f80;
/// The rest of it is flags that any arithmetic sets.
const MXCSR_CONTROLS: u32 = 0xffc0;
const USUAL_X87_CONTROL: u16 = 0x37f;

impl Registers {
    pub(super) fn filled_with(spare: u64) -> Self {
        Self { ints: [spare; 6], floats: [spare; 8], rax: 0, xmm0: 0, mxcsr: 0, x87_control: 0 }
    }

    /// Whether the call left the rounding, the precision or the traps of floating point other than it found them.
    pub(super) fn changed_floating_point(&self) -> bool {
        self.mxcsr & MXCSR_CONTROLS != USUAL_MXCSR || self.x87_control != USUAL_X87_CONTROL
    }
}

pub(super) enum Ended {
    Returned,
    Signal(i32),
    Hung,
}

static CALLING: AtomicBool = AtomicBool::new(false);
static CALLS: AtomicU64 = AtomicU64::new(0);
static SIGNAL: AtomicI32 = AtomicI32::new(0);
static PATIENCE_MS: AtomicU64 = AtomicU64::new(1000);
/// The call that the last tick found running, with the two clocks when it was first found.
static WATCHED: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
static RUNNER_STACK: AtomicU64 = AtomicU64::new(0);

// Every register that the callee can see is set, so that a case acts the same each time.
// `reprove_leave` needs nothing from the callee, which lets a signal handler jump to it.
std::arch::global_asm!(
    ".globl reprove_enter, reprove_leave",
    ".hidden reprove_enter, reprove_leave",
    "reprove_enter:",
    ".irp r, rbx, rbp, r12, r13, r14, r15, rdi", "push \\r", ".endr",
    "mov [rip + {stack}], rsp",
    "mov r11, rsi",
    "mov rsp, rdx",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movq xmm\\n, [rdi + 48 + 8 * \\n]", ".endr",
    "mov rsi, [rdi + 8]", "mov rdx, [rdi + 16]", "mov rcx, [rdi + 24]",
    "mov r8, [rdi + 32]", "mov r9, [rdi + 40]", "mov rdi, [rdi]",
    ".irp r, eax, ebx, ebp, r10d, r12d, r13d, r14d, r15d", "xor \\r, \\r", ".endr",
    "mov byte ptr [rip + {calling}], 1",
    "call r11",
    "reprove_leave:",
    "mov byte ptr [rip + {calling}], 0",
    "mov rsp, [rip + {stack}]",
    "cld",
    "pop rdi",
    "stmxcsr [rdi + 128]",
    "fnstcw [rdi + 132]",
    "cmp word ptr [rdi + 132], {x87}",
    "je 2f",
    "fninit",
    "2:",
    "emms",
    "push {mxcsr}", "ldmxcsr [rsp]", "pop rsi",
    "mov [rdi + 112], rax",
    "movq [rdi + 120], xmm0",
    ".irp r, r15, r14, r13, r12, rbp, rbx", "pop \\r", ".endr",
    "ret",
    stack = sym RUNNER_STACK,
    calling = sym CALLING,
    mxcsr = const USUAL_MXCSR,
    x87 = const USUAL_X87_CONTROL,
);

unsafe extern "C" {
    fn reprove_enter(registers: *mut Registers, function: u64, stack: u64);
    fn reprove_leave();
}

/// Makes the stack, and installs the handlers and the timer.
pub(super) fn prepare() -> io::Result<()> {
    const HANDLER_STACK: u64 = 256 << 10;
    memory::map(STACK, STACK_BYTES, false)?;
    let handler_stack = memory::map(0, HANDLER_STACK, false)?;
    let tick = libc::timeval { tv_sec: 0, tv_usec: TICK_MS as i64 * 1000 };
    // SAFETY: plain system calls on initialised structures; `interrupt` is fit to be a handler.
    unsafe {
        let stack = libc::stack_t { ss_sp: handler_stack as *mut _, ss_flags: 0, ss_size: HANDLER_STACK as usize };
        libc::sigaltstack(&stack, std::ptr::null_mut());
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = interrupt as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART;
        libc::sigfillset(&mut action.sa_mask);
        for signal in
            [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT, libc::SIGALRM]
        {
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
        libc::setitimer(
            libc::ITIMER_REAL,
            &libc::itimerval { it_interval: tick, it_value: tick },
            std::ptr::null_mut(),
        );
    }
    Ok(())
}

/// How much processor time one call may take.
pub(super) fn set_patience(milliseconds: u64) {
    PATIENCE_MS.store(milliseconds, Relaxed);
}

/// Fills the top of the stack, so that a local that was never set is not zero.
pub(super) fn soil_stack(dirt: u8) {
    const SOILED_BYTES: u64 = 128 << 10;
    // SAFETY: part of the stack that `prepare` mapped, and no call is running on it.
    unsafe { memory::bytes(STACK + STACK_BYTES - ARGUMENT_BYTES - SOILED_BYTES, SOILED_BYTES as usize) }.fill(dirt);
}

/// `stacked` are the arguments that did not fit in registers.
pub(super) fn call(function: u64, registers: &mut Registers, stacked: &[u64]) -> Ended {
    let top = STACK + STACK_BYTES - ARGUMENT_BYTES;
    CALLS.store(CALLS.load(Relaxed) + 1, Relaxed);
    SIGNAL.store(0, Relaxed);
    // SAFETY: the arguments fit in the kilobyte above `top`. The callee can do anything to this
    // process, which holds nothing but its own cases; the host starts another if it dies.
    unsafe {
        std::ptr::copy_nonoverlapping(stacked.as_ptr(), top as *mut u64, stacked.len());
        reprove_enter(registers, function, top);
    }
    match SIGNAL.load(Relaxed) {
        0 => Ended::Returned,
        libc::SIGALRM => Ended::Hung,
        signal => Ended::Signal(signal),
    }
}

fn milliseconds(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes the structure given, and may be called in a handler.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1000 + time.tv_nsec as u64 / 1_000_000
}

/// By processor time, so that a busy machine does not turn a slow call into a hang.
fn overdue() -> bool {
    let now = [CALLS.load(Relaxed), milliseconds(libc::CLOCK_PROCESS_CPUTIME_ID), milliseconds(libc::CLOCK_MONOTONIC)];
    if WATCHED[0].load(Relaxed) != now[0] {
        WATCHED.iter().zip(now).for_each(|(watched, now)| watched.store(now, Relaxed));
    }
    let patience = PATIENCE_MS.load(Relaxed);
    now[1] - WATCHED[1].load(Relaxed) >= patience
        || now[2] - WATCHED[2].load(Relaxed) >= (patience * CLOCK_FACTOR).clamp(2000, 5000)
}

extern "C" fn interrupt(signal: i32, _: *mut libc::siginfo_t, context: *mut c_void) {
    let calling = CALLING.load(Relaxed);
    if signal == libc::SIGALRM && !(calling && overdue()) {
        return;
    }
    // SAFETY: the kernel passes a `ucontext_t`, and resumes wherever it says.
    unsafe {
        if calling {
            SIGNAL.store(signal, Relaxed);
            (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs[libc::REG_RIP as usize] =
                reprove_leave as *const () as i64;
        } else {
            // The runner itself is damaged: die of the same signal.
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}
