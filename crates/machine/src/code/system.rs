//! Linux's system calls. They cannot be run, but the code after them is followed, and it is known what they read.

use native::Processor;

use super::lift::Instructions;
use super::op::{Kind, Op, Slot};

impl Instructions {
    /// The register with a system call's number, and those of its six arguments. The result goes where a call's does.
    pub fn system_registers(&self) -> Option<Vec<Slot>> {
        let names = match self.convention.machine.processor {
            _ if self.convention.machine.windows => return None,
            Processor::X86_64 => "rax rdi rsi rdx r10 r8 r9",
            Processor::X86 => "eax ebx ecx edx esi edi ebp",
            Processor::Aarch64 => "x8 x0 x1 x2 x3 x4 x5",
            _ => return None,
        };
        names.split(' ').map(|name| self.registers.find(name)).collect()
    }

    /// The length and the ops of the system call that `code` starts with, if it does.
    pub(super) fn system_call(&self, code: &[u8]) -> Option<(u64, Vec<Op>)> {
        let bytes: &[u8] = match self.convention.machine.processor {
            Processor::X86_64 => &[0x0f, 0x05],
            Processor::X86 => &[0xcd, 0x80],
            _ => &[0x01, 0x00, 0x00, 0xd4],
        };
        if !code.starts_with(bytes) {
            return None;
        }
        let result = self.convention.results[0];
        let mut ops = vec![Op::System];
        // No run gets to these. They only stand for a result that depends on every argument.
        for register in self.system_registers()? {
            ops.push(Op::Compute { kind: Kind::And, out: result, a: result.into(), b: register.into() });
        }
        Some((bytes.len() as u64, ops))
    }
}
