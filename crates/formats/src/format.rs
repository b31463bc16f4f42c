//! Tells formats apart by their first bytes and their names. The host may do this.

use std::fmt;

use serde::{Deserialize, Serialize};

/// How much of a file [`Format::of`] looks at.
pub const HEAD_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Folder,
    /// A macOS bundle.
    App,
    Zip,
    Apk,
    Jar,
    Nupkg,
    Tar,
    /// gzip, xz, zstd or bzip2, round a tar or one file.
    Compressed,
    Deb,
    Ar,
    Asar,
    JavaScript,
    Html,
    Dotnet,
    Dex,
    Class,
    Wasm,
    /// Python's compiled code.
    Pyc,
    /// ELF, PE or Mach-O.
    Native,
    Link,
    Data,
}

const SCRIPTS: [&str; 8] = ["js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx"];

impl Format {
    pub fn of(name: &str, head: &[u8]) -> Self {
        let name = crate::base_name(name).to_ascii_lowercase();
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let first_line = head.split(|byte| *byte == b'\n').next().unwrap_or_default();
        match head {
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::zip(extension),
            [0x1f, 0x8b, ..]
            | [0xfd, b'7', b'z', b'X', b'Z', 0, ..]
            | [0x28, 0xb5, 0x2f, 0xfd, ..]
            | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let is_tar = name.contains(".tar.") || ["tgz", "txz", "tzst", "crate"].contains(&extension);
                if is_tar { Self::Tar } else { Self::Compressed }
            }
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] if name.contains(".tar.") => Self::Tar,
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Self::Compressed,
            _ if head.starts_with(b"!<arch>\ndebian-binary") => Self::Deb,
            _ if head.starts_with(b"!<arch>\n") => Self::Ar,
            [4, 0, 0, 0, ..] if head.get(16..24) == Some(br#"{"files""#) => Self::Asar,
            [b'd', b'e', b'x', b'\n', b'0', _, _, 0, ..] => Self::Dex,
            [0, b'a', b's', b'm', ..] => Self::Wasm,
            [_, _, b'\r', b'\n', ..] if extension == "pyc" => Self::Pyc,
            // A universal Mach-O has the same magic, and then a small count where a class has its version.
            [0xca, 0xfe, 0xba, 0xbe, _, _, 0, 45..=255, ..] => Self::Class,
            [b'M', b'Z', ..] if has_clr_header(head) => Self::Dotnet,
            _ if is_tar(head) => Self::Tar,
            [b'M', b'Z', ..]
            | [0x7f, b'E', b'L', b'F', ..]
            | [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..]
            | [0xca, 0xfe, 0xba, 0xbe | 0xbf, ..]
                if head.contains(&0) || !SCRIPTS.contains(&extension) =>
            {
                Self::Native
            }
            _ if [".d.ts", ".d.mts", ".d.cts"].iter().any(|end| name.ends_with(end)) => Self::Data,
            // Qt's translations and MPEG streams are called `.ts` too.
            _ if extension == "ts" && (head.starts_with(b"<?xml") || head.contains(&0)) => Self::Data,
            _ if SCRIPTS.contains(&extension) => Self::JavaScript,
            [b'#', b'!', ..] if first_line.windows(4).any(|word| word == b"node") => Self::JavaScript,
            _ if ["html", "htm"].contains(&extension) => Self::Html,
            // A zip may have a launcher script in front.
            [b'#', b'!', ..] if extension == "jar" => Self::Jar,
            _ => Self::Data,
        }
    }

    fn zip(extension: &str) -> Self {
        match extension {
            "apk" => Self::Apk,
            "jar" | "war" | "ear" | "aar" => Self::Jar,
            "nupkg" => Self::Nupkg,
            _ => Self::Zip,
        }
    }

    pub fn is_archive(self) -> bool {
        use Format::*;
        matches!(self, Zip | Apk | Jar | Nupkg | Tar | Compressed | Deb | Ar | Asar)
    }

    /// Whether this crate finds functions in it.
    pub fn is_code(self) -> bool {
        self.is_script() || matches!(self, Self::Dotnet | Self::Dex | Self::Class | Self::Wasm | Self::Pyc)
    }

    pub fn is_script(self) -> bool {
        matches!(self, Self::JavaScript | Self::Html)
    }
}

pub(crate) fn is_tar(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar") && head[..257].contains(&0)
}

/// Whether a PE's fifteenth data directory is in use.
fn has_clr_header(head: &[u8]) -> bool {
    let word = |at: usize| Some(u32::from_le_bytes(*head.get(at..)?.first_chunk()?) as usize);
    let found = || {
        let optional = word(0x3c).filter(|pe| word(*pe) == Some(0x4550))? + 24;
        let directories = optional + if word(optional)? & 0xffff == 0x20b { 112 } else { 96 };
        Some(word(directories - 4)? > 14 && word(directories + 14 * 8)? != 0)
    };
    found() == Some(true)
}

impl fmt::Display for Format {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}
