//! The processors and file formats that code can be run for, and the programs that build and run each.

use serde::{Deserialize, Serialize};

/// A core with no SVE, pointer authentication or memory tagging, so that a library picks its usual code.
const EMULATOR: [&str; 5] = ["qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Processor {
    X86,
    X86_64,
    Aarch64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Platform {
    pub processor: Processor,
    pub windows: bool,
}

impl Platform {
    pub(crate) const HOST: Self = Self { processor: Processor::X86_64, windows: false };
    /// How much of a file's start [`Self::of`] may need.
    pub(crate) const HEAD_BYTES: u64 = 64 << 10;

    /// By a file's magic numbers.
    pub(crate) fn of(head: &[u8]) -> Option<Self> {
        let half = |at: usize| Some(u16::from_le_bytes(head.get(at..at + 2)?.try_into().ok()?));
        let windows = head.starts_with(b"MZ");
        let machine = if windows {
            let header = usize::from(half(0x3c)?);
            (head.get(header..header + 4)? == b"PE\0\0").then(|| half(header + 4))??
        } else {
            head.starts_with(b"\x7fELF").then(|| half(18))??
        };
        let processor = match (windows, machine, head[4]) {
            (true, 0x14c, _) | (false, 3, 1) => Processor::X86,
            (true, 0x8664, _) | (false, 62, 2) => Processor::X86_64,
            (false, 183, 2) => Processor::Aarch64,
            _ => return None,
        };
        Some(Self { processor, windows })
    }

    pub(crate) fn word(self) -> usize {
        if self.processor == Processor::X86 { 4 } else { 8 }
    }

    /// Builds Linux code for the processor, with the Debian packages that it needs.
    pub(crate) fn compiler(self) -> (&'static str, &'static str) {
        match self.processor {
            Processor::X86 => ("cc -m32", "gcc-multilib"),
            Processor::X86_64 => ("cc", "gcc"),
            Processor::Aarch64 => (
                "clang --target=aarch64-linux-gnu -fuse-ld=lld -Qunused-arguments",
                "clang lld libc6-dev-arm64-cross libgcc-12-dev-arm64-cross qemu-user",
            ),
        }
    }

    /// The words before a program's own.
    pub(crate) fn emulator(self) -> &'static [&'static str] {
        if self.processor == Processor::Aarch64 { &EMULATOR } else { &[] }
    }
}

impl std::fmt::Display for Platform {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match (self.windows, self.processor) {
            (true, Processor::X86) => "PE32",
            (true, _) => "PE32+",
            (_, Processor::X86) => "i386 ELF",
            (_, Processor::X86_64) => "x86-64 ELF",
            (_, Processor::Aarch64) => "AArch64 ELF",
        })
    }
}
