//! The processors that reprove reads, and the conventions of each.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// An instruction set, with its byte order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Processor {
    X86_16,
    X86,
    X86_64,
    Aarch64,
    Arm,
    /// ARM, where code is Thumb unless something says otherwise.
    Thumb,
    Mips,
    MipsLittle,
    Mips64,
    Mips64Little,
    PowerPc,
    PowerPc64,
    PowerPc64Little,
}

/// Each processor's name, and its language in Ghidra.
const PROCESSORS: &[(Processor, &str, &str)] = &[
    (Processor::X86_16, "x86-16", "x86:LE:16:Real Mode"),
    (Processor::X86, "x86", "x86:LE:32:default"),
    (Processor::X86_64, "x86-64", "x86:LE:64:default"),
    (Processor::Aarch64, "aarch64", "AARCH64:LE:64:v8A"),
    (Processor::Arm, "arm", "ARM:LE:32:v8"),
    (Processor::Thumb, "thumb", "ARM:LE:32:v8"),
    (Processor::Mips, "mips", "MIPS:BE:32:default"),
    (Processor::MipsLittle, "mipsel", "MIPS:LE:32:default"),
    (Processor::Mips64, "mips64", "MIPS:BE:64:default"),
    (Processor::Mips64Little, "mips64el", "MIPS:LE:64:default"),
    (Processor::PowerPc, "powerpc", "PowerPC:BE:32:default"),
    (Processor::PowerPc64, "powerpc64", "PowerPC:BE:64:A2ALT"),
    (Processor::PowerPc64Little, "powerpc64le", "PowerPC:LE:64:A2ALT"),
];

impl Processor {
    fn row(self) -> (&'static str, &'static str) {
        let (_, name, language) = PROCESSORS[self as usize];
        (name, language)
    }

    /// The size of a pointer, in bytes.
    pub fn word(self) -> u8 {
        match self {
            Self::X86_16 => 2,
            Self::X86 | Self::Arm | Self::Thumb | Self::Mips | Self::MipsLittle | Self::PowerPc => 4,
            _ => 8,
        }
    }

    pub fn is_big_endian(self) -> bool {
        matches!(self, Self::Mips | Self::Mips64 | Self::PowerPc | Self::PowerPc64)
    }

    pub(crate) fn is_x86(self) -> bool {
        matches!(self, Self::X86_16 | Self::X86 | Self::X86_64)
    }

    pub(crate) fn is_arm(self) -> bool {
        matches!(self, Self::Arm | Self::Thumb)
    }

    pub(crate) fn is_mips(self) -> bool {
        matches!(self, Self::Mips | Self::MipsLittle | Self::Mips64 | Self::Mips64Little)
    }

    /// The number that up to eight bytes hold.
    pub fn number(self, bytes: &[u8]) -> u64 {
        let push = |number: u64, byte: &u8| number << 8 | u64::from(*byte);
        if self.is_big_endian() { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
    }

    /// The `size` bytes, at most eight, that hold `number`.
    pub fn bytes(self, number: u64, size: u8) -> Vec<u8> {
        let mut bytes = number.to_le_bytes()[..usize::from(size.min(8))].to_vec();
        if self.is_big_endian() {
            bytes.reverse();
        }
        bytes
    }

    /// A code pointer's address, and whether it selects Thumb.
    pub fn split(self, pointer: u64) -> (u64, bool) {
        if self.is_arm() { (pointer & !1, pointer & 1 == 1) } else { (pointer, false) }
    }
}

impl fmt::Display for Processor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.row().0)
    }
}

impl FromStr for Processor {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        PROCESSORS.iter().find(|row| row.1 == name).map(|row| row.0).ok_or_else(|| {
            let names: Vec<_> = PROCESSORS.iter().map(|row| row.1).collect();
            format!("{name:?} is not a processor; they are: {}", names.join(", "))
        })
    }
}

impl TryFrom<String> for Processor {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl From<Processor> for String {
    fn from(processor: Processor) -> String {
        processor.to_string()
    }
}

/// A processor and the conventions that code for it follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Machine {
    pub processor: Processor,
    pub windows: bool,
    pub go: bool,
}

impl Machine {
    pub(crate) fn language(self) -> String {
        let compiler = match self.processor {
            Processor::X86 | Processor::X86_64 | Processor::Aarch64 if self.go => "golang",
            Processor::X86 | Processor::X86_64 | Processor::Aarch64 | Processor::Thumb if self.windows => "windows",
            Processor::X86 | Processor::X86_64 => "gcc",
            _ => "default",
        };
        format!("{}:{compiler}", self.processor.row().1)
    }
}
