//! What kind of target a file is, from its name and its first bytes. Nothing is parsed.

use std::io::Read;
use std::path::Path;

/// `None` for what is more likely the user's source or data.
pub(crate) fn kind_of(path: &Path) -> Option<&'static str> {
    let name = path.file_name()?.to_string_lossy().to_lowercase();
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    if path.is_dir() {
        let is_electron = ["app.asar", "resources/app.asar", "Contents/Resources/app.asar"]
            .iter()
            .any(|file| path.join(file).exists());
        return if is_electron { Some("an Electron app") } else { ends(&[".app"]).then_some("a macOS app") };
    }
    let mut head = Vec::new();
    std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?.take(4096).read_to_end(&mut head).ok()?;
    let number = |at: usize| Some(u32::from_le_bytes(head.get(at..at + 4)?.try_into().ok()?) as usize);
    // The fifteenth data directory of a PE file is the CLR's header.
    let is_managed = || {
        let optional = number(0x3c)? + 24;
        number(optional + if number(optional)? & 0xffff == 0x20b { 224 } else { 208 }).filter(|address| *address != 0)
    };
    Some(match head[..] {
        [0x7f, b'E', b'L', b'F', ..] => "an ELF binary",
        [b'M', b'Z', ..] if is_managed().is_some() => "a .NET assembly",
        [b'M', b'Z', ..] => "a Windows or DOS binary",
        [0xca, 0xfe, 0xba, 0xbe, _, _, _, 45..=255, ..] => "a Java class",
        [0xce | 0xcf, 0xfa, 0xed, 0xfe, ..] | [0xca, 0xfe, 0xba, 0xbe, ..] => "a Mach-O binary",
        [0, b'a', b's', b'm', ..] => "a WebAssembly module",
        [b'd', b'e', b'x', b'\n', ..] => "Android bytecode",
        [b'P', b'K', ..] if ends(&[".apk", ".aab"]) => "an Android package",
        [b'P', b'K', ..] if ends(&[".jar", ".war"]) => "a Java archive",
        [b'P', b'K', ..] if ends(&[".nupkg", ".ipa"]) => "an app's package",
        [b'!', b'<', b'a', b'r', b'c', b'h', b'>', ..] => "a Debian package or a static library",
        [4, 0, 0, 0, ..] if ends(&[".asar"]) => "an Electron archive",
        _ if ends(&[".js", ".mjs", ".cjs"]) && head.split(|byte| *byte == b'\n').any(|line| line.len() > 1000) => {
            "minified JavaScript"
        }
        _ if ends(&[".bin", ".rom", ".fw"]) => "a raw image",
        _ => return None,
    })
}
