//! What a program carries besides its machine code: an app that a packer put in it, and data after its end.
//!
//! The app's files are the members below `app/`, and the data is the member `trailing`.

use std::io::Read;

use memchr::memmem;
use miette::Result;
use object::read::elf::FileHeader;
use object::{Object, ObjectSection, ObjectSegment};

use super::archives::take;
use super::cursor::Cursor;
use super::{Budget, Bytes, MAX_MEMBER_BYTES, Member, squashfs};
use crate::python::marshal::{self, Object as Marshalled};
use crate::{Fact, Format, HEAD_BYTES, damaged, text};

const PYINSTALLER: &[u8] = b"MEI\x0c\x0b\x0a\x0b\x0e";
const PYINSTALLER_COOKIE: usize = 88;
const BUN: &[u8] = b"\n---- Bun! ----\n";
const BUN_ROOTS: [&[u8]; 2] = [b"/$bunfs/", b"B:/~BUN/"];
const NODE: [u8; 4] = 0x0143_da20_u32.to_le_bytes();
/// The SHA-256 of ".net core bundle".
const DOTNET: [u128; 2] = [0x8b12_02b9_6a61_2038_727b_9302_14d7_a032, 0x13f5_b9e6_efae_3318_ee3b_2dce_24b3_6aae];
const GO: &[u8] = b"\xff Go buildinf:";

enum Stored<'a> {
    Plain(&'a [u8]),
    Zlib(&'a [u8]),
    Deflate(&'a [u8]),
}

/// A file of an app, and what goes in front of its bytes.
struct File<'a> {
    name: String,
    head: Vec<u8>,
    stored: Stored<'a>,
}

impl<'a> File<'a> {
    fn new(name: &[u8], stored: Stored<'a>) -> Self {
        Self { name: text::from_bytes(name).replace('\\', "/"), head: Vec::new(), stored }
    }

    fn bytes(&self) -> Result<Vec<u8>> {
        let plain: Box<dyn Read> = match self.stored {
            Stored::Plain(bytes) => Box::new(bytes),
            Stored::Zlib(bytes) => Box::new(flate2::bufread::ZlibDecoder::new(bytes)),
            Stored::Deflate(bytes) => Box::new(flate2::bufread::DeflateDecoder::new(bytes)),
        };
        take(self.head.as_slice().chain(plain), MAX_MEMBER_BYTES + 1)
            .map_err(|error| damaged(format!("{}: {error}", self.name)))
    }
}

/// The modules in PyInstaller's archive of them.
fn pyz(archive: &[u8]) -> Option<Vec<File<'_>>> {
    let table = marshal::read(archive.get(Cursor::at(archive, 8)?.big_word()?..)?, 0)?;
    let mut files = Vec::new();
    for entry in table.items() {
        let [Marshalled::Text(name), place] = entry.items() else { return None };
        let [Marshalled::Int(kind), Marshalled::Int(start), Marshalled::Int(size)] = place.items() else { return None };
        let name = name.replace('.', "/") + if *kind == 1 { "/__init__.pyc" } else { ".pyc" };
        // A namespace package has no code.
        if *kind < 2 {
            let stored = Stored::Zlib(Cursor::at(archive, *start as usize)?.take(*size as usize)?);
            files.push(File { name, head: [archive.get(4..8)?, &[0; 12]].concat(), stored });
        }
    }
    Some(files)
}

fn pyinstaller(bytes: &[u8]) -> Option<Vec<File<'_>>> {
    let at = memmem::rfind(bytes, PYINSTALLER)?;
    let mut cookie = Cursor::at(bytes, at + PYINSTALLER.len())?;
    let package = bytes.get((at + PYINSTALLER_COOKIE).checked_sub(cookie.big_word()?)?..at)?;
    let mut table = Cursor(Cursor::at(package, cookie.big_word()?)?.take(cookie.big_word()?)?);
    let mut files = Vec::new();
    let mut code = Vec::new();
    let mut head = Vec::new();
    while !table.0.is_empty() {
        let size = table.big_word()?;
        let mut entry = Cursor(table.take(size.checked_sub(4)?)?);
        let data = Cursor::at(package, entry.big_word()?)?.take(entry.big_word()?)?;
        let &[.., is_compressed, kind] = entry.take(6)? else { return None };
        let stored = if is_compressed == 1 { Stored::Zlib(data) } else { Stored::Plain(data) };
        let file = File::new(entry.0.split(|byte| *byte == 0).next()?, stored);
        match kind {
            b'z' if let Some(modules) = pyz(data) => {
                head = [&data[4..8], &[0; 12]].concat();
                files.extend(modules);
            }
            b's' | b'm' | b'M' => code.push(file),
            // Options, dependencies and links.
            b'o' | b'd' | b'n' => {}
            _ => files.push(file),
        }
    }
    files.extend(code.into_iter().map(|file| File { name: file.name + ".pyc", head: head.clone(), ..file }));
    Some(files)
}

fn bun(bytes: &[u8]) -> Option<Vec<File<'_>>> {
    let end = memmem::rfind(bytes, BUN)?;
    // Its versions differ in the sizes of their records, which start alike.
    let with_sizes = |footer: usize, record: usize| {
        let start = end.checked_sub(footer)?;
        let mut footer = Cursor::at(bytes, start)?;
        let data = bytes.get(start.checked_sub(footer.number(8)?)?..start)?;
        let pointed = |from: &mut Cursor<'_>| Cursor::at(data, from.number(4)?)?.take(from.number(4)?);
        let records = pointed(&mut footer).filter(|records| !records.is_empty() && records.len() % record == 0)?;
        let file = |record: &[u8]| {
            let mut record = Cursor(record);
            let path = pointed(&mut record)?;
            let name = BUN_ROOTS.iter().find_map(|root| path.strip_prefix(*root))?;
            let mut file = File::new(name.strip_prefix(b"root/").unwrap_or(name), Stored::Plain(pointed(&mut record)?));
            if !file.name.contains('.') {
                file.name += ".js";
            }
            Some(file)
        };
        records.chunks(record).map(file).collect::<Option<Vec<_>>>()
    };
    [24, 32, 40].into_iter().find_map(|footer| (16..=96).step_by(4).find_map(|record| with_sizes(footer, record)))
}

fn node(bytes: &[u8]) -> Option<Vec<File<'_>>> {
    const SNAPSHOT: usize = 2;
    const CODE_CACHE: usize = 4;
    const ASSETS: usize = 8;
    memmem::find_iter(bytes, b"NODE_SEA_FUSE_").find(|at| bytes.get(at + 46..at + 48) == Some(b":1"))?;
    // Later versions have a byte or two more before the script's path.
    let with_header = |at: usize, more: usize| {
        let mut blob = Cursor::at(bytes, at + NODE.len())?;
        let flags = blob.number(4).filter(|flags| *flags < 256)?;
        blob.take(more)?;
        let path = str::from_utf8(blob.counted(8)?).ok().filter(|path| (1..4096).contains(&path.len()))?;
        let name = if flags & SNAPSHOT == 0 { path.rsplit(['/', '\\']).next()? } else { "snapshot" };
        let mut files = vec![File::new(name.as_bytes(), Stored::Plain(blob.counted(8)?))];
        if flags & CODE_CACHE != 0 {
            blob.counted(8)?;
        }
        for _ in 0..if flags & ASSETS == 0 { 0 } else { blob.number(8)? } {
            files.push(File::new(blob.counted(8)?, Stored::Plain(blob.counted(8)?)));
        }
        Some(files)
    };
    memmem::find_iter(bytes, &NODE).find_map(|at| (0..3).find_map(|more| with_header(at, more)))
}

fn dotnet(bytes: &[u8]) -> Option<Vec<File<'_>>> {
    let signature = DOTNET.map(u128::to_be_bytes);
    let place = memmem::find(bytes, signature.as_flattened())?.checked_sub(8)?;
    let mut header = Cursor::at(bytes, Cursor::at(bytes, place)?.number(8).filter(|offset| *offset > 0)?)?;
    let version = header.number(4)?;
    header.take(4)?;
    let count = header.number(4)?;
    header.prefixed()?;
    header.take(if version >= 2 { 40 } else { 0 })?;
    let file = |_| {
        let mut data = Cursor::at(bytes, header.number(8)?)?;
        let size = header.number(8)?;
        let compressed = if version >= 6 { header.number(8)? } else { 0 };
        header.take(1)?;
        let stored =
            if compressed > 0 { Stored::Deflate(data.take(compressed)?) } else { Stored::Plain(data.take(size)?) };
        Some(File::new(header.prefixed()?, stored))
    };
    (0..count).map(file).collect()
}

fn packed(bytes: &[u8]) -> Option<(&'static str, Vec<File<'_>>)> {
    type Unpack = fn(&[u8]) -> Option<Vec<File<'_>>>;
    let packers: [(_, Unpack); 4] =
        [("PyInstaller", pyinstaller), ("Bun", bun), ("Node single executable", node), ("single-file .NET", dotnet)];
    packers.into_iter().find_map(|(name, files)| Some((name, files(bytes).filter(|files| !files.is_empty())?)))
}

/// Where the file ends by its own headers.
fn end_of_program(bytes: &[u8]) -> Option<usize> {
    let file = object::File::parse(bytes).ok()?;
    let sections = file.sections().filter_map(|section| section.file_range());
    let mut ranges: Vec<(u64, u64)> = sections.chain(file.segments().map(|segment| segment.file_range())).collect();
    match &file {
        object::File::Elf32(elf) => {
            ranges.push((elf.elf_header().e_shoff(elf.endian()).into(), 40 * elf.elf_section_table().len() as u64))
        }
        object::File::Elf64(elf) => {
            ranges.push((elf.elf_header().e_shoff(elf.endian()), 64 * elf.elf_section_table().len() as u64))
        }
        object::File::Pe32(_) | object::File::Pe64(_) => {
            // Its sections as they are stored, its symbols with their names, and its signature.
            let head = Cursor::at(bytes, Cursor::at(bytes, 0x3c)?.number(4)?)?;
            let field = |at: usize, size: usize| Cursor::at(head.0, at)?.number(size);
            for section in (0..field(6, 2)?).filter_map(|place| Some(24 + field(20, 2)? + 40 * place)) {
                ranges.push((field(section + 20, 4)? as u64, field(section + 16, 4)? as u64));
            }
            let names = field(12, 4)? + 18 * field(16, 4)?;
            if names > 0 {
                ranges.push((names as u64, Cursor::at(bytes, names)?.number(4)? as u64));
            }
            let signature = if file.is_64() { 168 } else { 152 };
            let start = field(signature, 4)? as u64;
            if ranges.iter().any(|(at, size)| (at + size).next_multiple_of(8) >= start) {
                ranges.push((start, field(signature + 4, 4)? as u64));
            }
        }
        _ if file.kind() == object::ObjectKind::Relocatable => return None,
        _ => {}
    }
    ranges.into_iter().map(|(start, size)| start.saturating_add(size) as usize).max()
}

/// The offset of the data after a program's end, unless it is only padding.
fn trailing(bytes: &[u8]) -> Option<usize> {
    end_of_program(bytes).filter(|end| bytes.get(*end..).is_some_and(|rest| rest.iter().any(|byte| *byte != 0)))
}

/// The version of Go that built a program, and its modules. Go has written them so since 1.18.
fn go(bytes: &[u8]) -> Option<Fact> {
    const INLINE: u8 = 2;
    let at = memmem::find_iter(bytes, GO)
        .find(|at| at % 16 == 0 && bytes.get(at + 15).is_some_and(|flags| flags & INLINE != 0))?;
    let mut strings = Cursor::at(bytes, at + 32)?;
    let version = str::from_utf8(strings.prefixed()?).ok().filter(|version| version.contains("go"))?;
    // The list of modules is between two marks of 16 bytes.
    let marked = strings.prefixed()?;
    let list = text::from_bytes(marked.get(16..marked.len().saturating_sub(16)).unwrap_or_default());
    let named = |start: &'static str| {
        let lines = list.lines().filter_map(move |line| line.strip_prefix(start));
        lines.map(|line| line.split('\t').take(2).collect::<Vec<_>>().join(" "))
    };
    let fact = Fact::new("Go").text("version", version).text("path", named("path\t").collect::<String>());
    Some(fact.list("modules", named("mod\t").chain(named("dep\t")).chain(named("=>\t"))))
}

pub(crate) fn describe(bytes: &[u8]) -> Vec<Fact> {
    let mut facts = Vec::from_iter(go(bytes));
    if let Some((packer, files)) = packed(bytes) {
        facts.push(Fact::new(packer).number("files", files.len()).text("member", "app"));
    }
    if let Some(start) = trailing(bytes) {
        let rest = &bytes[start..];
        if rest.starts_with(squashfs::MAGIC) {
            facts.push(Fact::new("AppImage").text("member", "app"));
        }
        let format = Format::of("", &rest[..rest.len().min(HEAD_BYTES)]).to_string();
        let fact = Fact::new("trailing data").text("offset", format!("{start:#x}")).number("size", rest.len());
        facts.push(fact.text("format", format).text("member", "trailing"));
    }
    facts
}

pub(super) fn members(bytes: &Bytes, budget: &mut Budget) -> Result<Vec<(String, Member)>> {
    let mut app = Vec::new();
    for file in packed(bytes).map(|(_, files)| files).unwrap_or_default() {
        let content = file.bytes()?;
        budget.admit(content.len() as u64)?;
        app.push((file.name.clone(), Member::holding(&file.name, content.into())));
    }
    let rest = trailing(bytes).and_then(|start| bytes.slice(start as u64, (bytes.len() - start) as u64));
    if let Some(image) = rest.as_ref().filter(|rest| rest.starts_with(squashfs::MAGIC)) {
        app.extend(squashfs::members(image, budget)?);
    }
    let app = app.into_iter().map(|(name, member)| (format!("app/{name}"), member));
    Ok(app.chain(rest.map(|rest| ("trailing".into(), Member::holding("trailing", rest)))).collect())
}
