//! Each processor's specification, and where its calls keep arguments and results.

use native::{Machine, Processor, Type};

use super::op::Slot;
use super::registers::Registers;

/// A convention by the names of its registers.
#[derive(Clone, Copy)]
pub struct Named {
    pub specification: &'static str,
    pub modes: &'static [(&'static str, u32)],
    stack: &'static str,
    /// The register with the return address. Without one, a call pushes it.
    link: &'static str,
    integers: &'static str,
    floats: &'static str,
    /// Registers in which only a compiler's own conventions pass arguments.
    private: &'static str,
    integer_results: &'static str,
    float_results: &'static str,
    kept: &'static str,
    thread: &'static str,
    /// The register that holds a function's own address when it starts.
    own_address: &'static str,
    first_stack_argument: u64,
    /// The stack and frame pointers, by their numbers in DWARF.
    numbered: [(u16, &'static str); 2],
    fixed: &'static [(&'static str, u64)],
}

const X86_64: Named = Named {
    specification: "x86-64",
    modes: &[("addrsize", 2), ("opsize", 1), ("rexprefix", 0), ("longMode", 1)],
    stack: "rsp",
    link: "",
    integers: "rdi rsi rdx rcx r8 r9",
    floats: "xmm0 xmm1 xmm2 xmm3 xmm4 xmm5 xmm6 xmm7",
    private: "",
    integer_results: "rax rdx",
    float_results: "xmm0 xmm1 st0",
    kept: "rbx rbp r12 r13 r14 r15",
    thread: "fs_offset",
    own_address: "",
    first_stack_argument: 8,
    numbered: [(7, "rsp"), (6, "rbp")],
    fixed: &[("df", 0), ("fpucontrolword", 0x37f), ("fpustatusword", 0), ("mxcsr", 0x1f80)],
};

const WINDOWS_64: Named = Named {
    integers: "rcx rdx r8 r9",
    floats: "xmm0 xmm1 xmm2 xmm3",
    integer_results: "rax",
    float_results: "xmm0",
    kept: "rbx rbp rdi rsi r12 r13 r14 r15 xmm6 xmm7 xmm8 xmm9 xmm10 xmm11 xmm12 xmm13 xmm14 xmm15",
    thread: "gs_offset",
    first_stack_argument: 40,
    ..X86_64
};

const X86: Named = Named {
    specification: "x86",
    modes: &[("addrsize", 1), ("opsize", 1)],
    stack: "esp",
    integers: "",
    floats: "",
    private: "eax edx ecx",
    integer_results: "eax edx",
    float_results: "st0",
    kept: "ebx ebp esi edi",
    thread: "gs_offset",
    first_stack_argument: 4,
    numbered: [(4, "esp"), (5, "ebp")],
    ..X86_64
};

const AARCH64: Named = Named {
    specification: "AARCH64",
    modes: &[],
    stack: "sp",
    link: "x30",
    integers: "x0 x1 x2 x3 x4 x5 x6 x7",
    floats: "q0 q1 q2 q3 q4 q5 q6 q7",
    private: "x8",
    integer_results: "x0 x1",
    float_results: "q0 q1 q2 q3",
    kept: "x19 x20 x21 x22 x23 x24 x25 x26 x27 x28 x29 d8 d9 d10 d11 d12 d13 d14 d15",
    thread: "tpidr_el0",
    own_address: "",
    first_stack_argument: 0,
    numbered: [(31, "sp"), (29, "x29")],
    fixed: &[("fpcr", 0)],
};

const ARM: Named = Named {
    specification: "ARM8_le",
    link: "lr",
    integers: "r0 r1 r2 r3",
    floats: "d0 d1 d2 d3 d4 d5 d6 d7",
    private: "",
    integer_results: "r0 r1",
    float_results: "d0",
    kept: "r4 r5 r6 r7 r8 r9 r10 r11 d8 d9 d10 d11 d12 d13 d14 d15",
    thread: "",
    numbered: [(13, "sp"), (11, "r11")],
    fixed: &[("fpscr", 0)],
    ..AARCH64
};

const MIPS: Named = Named {
    specification: "mips32be",
    modes: &[("RELP", 1)],
    stack: "sp",
    link: "ra",
    integers: "a0 a1 a2 a3",
    floats: "f12_13 f14_15",
    private: "",
    integer_results: "v0 v1",
    float_results: "f0_1",
    kept: "s0 s1 s2 s3 s4 s5 s6 s7 s8 f20_21 f22_23 f24_25 f26_27 f28_29 f30_31",
    thread: "",
    own_address: "t9",
    first_stack_argument: 16,
    numbered: [(29, "sp"), (30, "s8")],
    fixed: &[("zero", 0), ("fcsr", 0)],
};

const POWERPC: Named = Named {
    specification: "ppc_32_be",
    modes: &[],
    stack: "r1",
    link: "lr",
    integers: "r3 r4 r5 r6 r7 r8 r9 r10",
    floats: "f1 f2 f3 f4 f5 f6 f7 f8",
    private: "",
    integer_results: "r3 r4",
    float_results: "f1",
    kept: "r14 r15 r16 r17 r18 r19 r20 r21 r22 r23 r24 r25 r26 r27 r28 r29 r30 r31 \
           f14 f15 f16 f17 f18 f19 f20 f21 f22 f23 f24 f25 f26 f27 f28 f29 f30 f31",
    thread: "r2",
    own_address: "",
    first_stack_argument: 8,
    numbered: [(1, "r1"), (31, "r31")],
    fixed: &[],
};

impl Named {
    pub fn of(machine: Machine) -> Option<Self> {
        Some(match machine.processor {
            _ if machine.go => return None,
            Processor::X86_64 if machine.windows => WINDOWS_64,
            Processor::X86_64 => X86_64,
            Processor::X86 if machine.windows => Self { thread: "fs_offset", ..X86 },
            Processor::X86 => X86,
            Processor::Aarch64 => AARCH64,
            Processor::Arm | Processor::Thumb => ARM,
            Processor::Mips => MIPS,
            Processor::MipsLittle => Self { specification: "mips32le", ..MIPS },
            Processor::PowerPc => POWERPC,
            _ => return None,
        })
    }
}

/// Where an argument is when its callee starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Passed {
    Register(Slot),
    /// So far above the stack pointer.
    Stack {
        offset: u64,
        size: u8,
    },
}

impl Passed {
    pub fn is_in(self, register: Slot) -> bool {
        matches!(self, Self::Register(slot) if slot.at == register.at)
    }

    pub fn size(self) -> u8 {
        match self {
            Self::Register(Slot { size, .. }) | Self::Stack { size, .. } => size,
        }
    }
}

pub struct Convention {
    pub machine: Machine,
    pub word: u8,
    pub stack: Slot,
    pub link: Option<Slot>,
    pub integers: Vec<Slot>,
    pub floats: Vec<Slot>,
    /// Every register that can hold an argument.
    pub arguments: Vec<Slot>,
    pub integer_results: Vec<Slot>,
    pub float_results: Vec<Slot>,
    /// Every register that can hold a result.
    pub results: Vec<Slot>,
    /// Registers that a function must leave as it found them.
    pub kept: Vec<Slot>,
    pub thread: Option<Slot>,
    pub own_address: Option<Slot>,
    pub first_stack_argument: u64,
    pub numbered: Vec<(u16, Slot)>,
    /// Registers with the same value whenever a function starts.
    pub fixed: Vec<(Slot, u64)>,
}

impl Convention {
    pub fn new(machine: Machine, named: &Named, registers: &Registers) -> Option<Self> {
        let all = |names: &str| names.split_whitespace().map(|name| registers.find(name)).collect::<Option<Vec<_>>>();
        Some(Self {
            machine,
            word: machine.processor.word(),
            stack: registers.find(named.stack)?,
            link: registers.find(named.link),
            integers: all(named.integers)?,
            floats: all(named.floats)?,
            arguments: [all(named.integers)?, all(named.floats)?, all(named.private)?].concat(),
            integer_results: all(named.integer_results)?,
            float_results: all(named.float_results)?,
            results: [all(named.integer_results)?, all(named.float_results)?].concat(),
            kept: all(named.kept)?,
            thread: registers.find(named.thread),
            own_address: registers.find(named.own_address),
            first_stack_argument: named.first_stack_argument,
            numbered: named
                .numbered
                .iter()
                .filter_map(|(number, name)| Some((*number, registers.find(name)?)))
                .collect(),
            fixed: named.fixed.iter().filter_map(|(name, value)| Some((registers.find(name)?, *value))).collect(),
        })
    }

    pub fn bits(&self) -> u32 {
        u32::from(self.word) * 8
    }

    pub fn is_big_endian(&self) -> bool {
        self.machine.processor.is_big_endian()
    }

    /// What a call takes off the stack pointer.
    pub fn pushed(&self) -> u64 {
        if self.link.is_some() { 0 } else { self.word.into() }
    }

    /// The size of a value that fits in registers.
    pub fn scalar_size(&self, kind: &Type) -> Option<u8> {
        match kind {
            Type::Bool => Some(1),
            Type::Char(size) | Type::Signed(size) | Type::Unsigned(size) | Type::Float(size) | Type::Unknown(size) => {
                Some(*size)
            }
            Type::Pointer(_) | Type::Array(..) => Some(self.word),
            Type::Void | Type::Code | Type::Named(_) => None,
        }
    }

    /// The part of a floating-point register that holds a number of `size` bytes.
    fn float_in(&self, register: Slot, size: u8) -> Slot {
        let is_widened = register.size == 10 || self.machine.processor == Processor::PowerPc;
        if is_widened { register } else { register.low(size) }
    }

    /// Where a scalar result is, its least significant part first.
    pub fn result(&self, is_float: bool, size: u8) -> Vec<Slot> {
        if is_float {
            let extended = self.float_results.iter().find(|register| size == 10 && register.size == 10);
            return vec![self.float_in(*extended.unwrap_or(&self.float_results[0]), size)];
        }
        let count = usize::from(size.div_ceil(self.word)).min(self.integer_results.len());
        let mut parts: Vec<_> = self.integer_results[..count].iter().map(|register| register.low(size)).collect();
        if self.is_big_endian() {
            parts.reverse();
        }
        parts
    }
}

/// Hands out the places of a call's arguments, in order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Arguments {
    integers: usize,
    /// In halves of a register on ARM.
    floats: usize,
    stack: u64,
    /// The call has a variable number of arguments, and the next is one of those.
    pub is_variable: bool,
}

impl Arguments {
    /// The place of the next argument, its least significant part first.
    pub fn next(&mut self, convention: &Convention, is_float: bool, size: u8) -> Vec<Passed> {
        let processor = convention.machine.processor;
        if is_float && let Some(register) = self.float_register(convention, size) {
            return vec![Passed::Register(register)];
        }
        let word = convention.word;
        let words = size.div_ceil(word);
        let takes_integers = !is_float || self.passes_floats_as_integers(convention);
        if words == 2 && word == 4 && processor != Processor::X86 {
            self.integers = self.integers.next_multiple_of(2);
            if !takes_integers || self.integers >= convention.integers.len() {
                self.stack = self.stack.next_multiple_of(8);
            }
        }
        let mut parts = Vec::new();
        for _ in 0..words {
            let size = size.min(word);
            if takes_integers && let Some(register) = convention.integers.get(self.integers) {
                parts.push(Passed::Register(register.low(size)));
                self.integers += 1;
            } else {
                let padding = if convention.is_big_endian() { word - size } else { 0 };
                let offset = convention.first_stack_argument + self.stack + u64::from(padding);
                parts.push(Passed::Stack { offset, size });
                self.stack += u64::from(word);
            }
        }
        if convention.is_big_endian() {
            parts.reverse();
        }
        parts
    }

    fn passes_floats_as_integers(&self, convention: &Convention) -> bool {
        match convention.machine.processor {
            Processor::Mips | Processor::MipsLittle => true,
            Processor::Arm | Processor::Thumb => self.is_variable,
            _ => convention.machine.windows && self.is_variable,
        }
    }

    fn float_register(&mut self, convention: &Convention, size: u8) -> Option<Slot> {
        let register = match convention.machine.processor {
            Processor::Mips | Processor::MipsLittle => {
                // Only while no integer has come before it.
                let is_leading = !self.is_variable && (self.integers == 0 || self.floats == 1 && self.integers <= 2);
                if !is_leading {
                    return None;
                }
                let register = convention.floats.get(self.floats)?;
                let words = usize::from(size / 4);
                self.integers = self.integers.next_multiple_of(words) + words;
                self.floats += 1;
                register
            }
            _ if self.passes_floats_as_integers(convention) => return None,
            Processor::Arm | Processor::Thumb => {
                let halves = usize::from(size / 4);
                let half = self.floats.next_multiple_of(halves);
                self.floats = half + halves;
                return Some(convention.floats.get(half / 2)?.part(half as u8 % 2 * 4, size));
            }
            Processor::X86_64 if convention.machine.windows => {
                let register = convention.floats.get(self.integers)?;
                self.integers += 1;
                register
            }
            _ => {
                let register = convention.floats.get(self.floats)?;
                self.floats += 1;
                register
            }
        };
        Some(convention.float_in(*register, size))
    }
}
