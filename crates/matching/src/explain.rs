//! Puts a difference into words: what the rebuild does, then what the original does.

use native::{Address, RegionKind, sign_extend};

use crate::listing::{self, Line};
use crate::names;
use crate::original::THREAD;
use crate::report::Difference;
use crate::unit::{Content, Merge, Piece, Site, number};
use crate::walk::{Cause, Mismatch, Origin, Scene};

const SHOWN_CHARACTERS: usize = 60;

pub(crate) fn offset_from(name: &str, offset: i64) -> String {
    match offset {
        0 => name.to_owned(),
        _ => format!("{name}{}{:#x}", if offset < 0 { '-' } else { '+' }, offset.unsigned_abs()),
    }
}

fn is_letter(byte: &u8) -> bool {
    matches!(byte, b'\t'..=b'\r' | 0x1b | b' '..=b'~' | 0x80..)
}

/// The part of `text` around `at`, in quotes.
fn quoted(text: &[u8], at: usize) -> String {
    let start = at.saturating_sub(SHOWN_CHARACTERS * 2 / 3).min(text.len());
    let end = text.len().min(start + SHOWN_CHARACTERS);
    let dots = |cut: bool| if cut { "…" } else { "" };
    format!("{}{:?}{}", dots(start > 0), String::from_utf8_lossy(&text[start..end]), dots(end < text.len()))
}

/// The text at the start of `bytes`, if it is some.
fn text(bytes: &[u8]) -> Option<&[u8]> {
    let text = bytes.split(|byte| *byte == 0).next()?;
    (text.len() < bytes.len() && !text.is_empty() && text.iter().all(is_letter) && str::from_utf8(text).is_ok())
        .then_some(text)
}

fn bytes_of<'a>(scene: Scene<'a>, piece: &Piece) -> &'a [u8] {
    scene.unit.sections[piece.section].stored(piece.range())
}

/// Whether the piece is a string literal.
pub(crate) fn is_literal(scene: Scene<'_>, piece: &Piece) -> bool {
    let section = &scene.unit.sections[piece.section];
    let bytes = bytes_of(scene, piece);
    let is_unnamed = scene.unit.names(piece).all(|symbol| symbol.name.starts_with("??_C"));
    let is_text = || text(bytes).is_some_and(|text| bytes[text.len()..].iter().all(|byte| *byte == 0));
    section.merge == Merge::Strings(1)
        || (is_unnamed
            && section.merge == Merge::No
            && section.content != Content::Code
            && section.sites_in(piece.range()).is_empty()
            && is_text())
}

pub(crate) fn our_piece(scene: Scene<'_>, piece: &Piece, offset: i64) -> String {
    let section = &scene.unit.sections[piece.section];
    let bytes = bytes_of(scene, piece);
    if is_literal(scene, piece) {
        let rest = usize::try_from(offset).ok().and_then(|offset| bytes.get(offset..)).unwrap_or(bytes);
        return quoted(rest.split(|byte| *byte == 0).next().unwrap_or_default(), 0);
    }
    let name = scene.name_of(piece).filter(|name| !name.starts_with("__real@") && !name.starts_with("__xmm@"));
    let unnamed = match section.content {
        Content::Code => "code",
        _ if section.is_exception_table() => "its exception table",
        Content::Variable | Content::Thread => "a variable",
        _ if piece.firm - piece.start <= 16 && section.sites_in(piece.range()).is_empty() => "a constant",
        _ => "a table",
    };
    offset_from(name.as_deref().unwrap_or(unnamed), offset)
}

/// What the rebuild means at a site.
pub(crate) fn ours(scene: Scene<'_>, site: &Site) -> String {
    let landing = scene.unit.landing(site);
    let symbol = landing.symbol.map(|symbol| &scene.unit.symbols[symbol].name);
    match (landing.piece, symbol) {
        (Some(piece), _) => our_piece(scene, &piece, landing.offset),
        (None, name) => {
            let name = name.map_or("", |name| name.strip_prefix("__imp_").unwrap_or(name));
            offset_from(&names::plain(scene.bare(name)), landing.offset)
        }
    }
}

/// What the original has at `address`.
pub(crate) fn original_thing(scene: Scene<'_>, address: u64) -> String {
    let original = scene.original;
    let slot = original.memory.patch(address).filter(|slot| slot.is_fixed).and_then(|slot| original.label(slot.value));
    let is_data = original
        .memory
        .region(address)
        .is_some_and(|it| it.kind == RegionKind::Constant || it.kind == RegionKind::Variable);
    let literal = || {
        text(original.memory.from(address))
            .filter(|text| is_data && text.len() > 1 && original.memory.patch(address).is_none())
    };
    let named = original.label(address).or(slot).or_else(|| literal().map(|text| quoted(text, 0)));
    named.unwrap_or_else(|| match address.checked_sub(THREAD).filter(|offset| *offset < 1 << 32) {
        Some(offset) => format!("thread-local {offset:#x}"),
        None => format!("{address:#x}"),
    })
}

/// The float of 4, 8 or 10 bytes that `bytes` are.
pub(crate) fn float(bytes: &[u8]) -> Option<String> {
    Some(match bytes.len() {
        4 => format!("{:?}", f32::from_bits(number(bytes) as u32)),
        8 => format!("{:?}", f64::from_bits(number(bytes))),
        10 => {
            let top = number(&bytes[8..]);
            let fraction = number(&bytes[..8]) as f64;
            let size = fraction * 2_f64.powi((top & 0x7fff) as i32 - 16383 - 63);
            format!("{:?}", if top >> 15 == 1 { -size } else { size })
        }
        _ => return None,
    })
}

fn both(verb: &str, ours: &str, theirs: &str) -> String {
    format!("{verb} {ours}; the original {verb} {theirs}")
}

fn data(scene: Scene<'_>, piece: &Piece, base: u64, offset: u64, line: Option<&Line>) -> String {
    let section = &scene.unit.sections[piece.section];
    let name = our_piece(scene, piece, 0);
    let verb = line.map_or("uses", |line| line.verb);
    if is_literal(scene, piece) {
        let ours = bytes_of(scene, piece);
        let theirs = scene.original.read(base, piece.len() + 200);
        let whole = |bytes: &[u8]| {
            let from = (offset as usize).min(bytes.len());
            let end = bytes[from..].iter().position(|byte| *byte == 0).map_or(bytes.len(), |end| from + end);
            quoted(&bytes[..end], from)
        };
        return both(verb, &whole(ours), &whole(&theirs));
    }
    if scene.original.view(base).is_some_and(|(_, room)| offset >= room) {
        return format!("has {} bytes in {name}; the original's section ends after {offset}", piece.len());
    }
    let fallback = if piece.len().is_multiple_of(4) || !piece.sized { 4 } else { 1 };
    let (size, is_float) = line.and_then(|line| line.element).unwrap_or((fallback, false));
    let at = offset - offset % size;
    let ours: Vec<u8> = (at..at + size).map(|at| section.byte(piece.start + at)).collect();
    let theirs = scene.original.read(base.wrapping_add(at), size);
    let integer = |bytes: &[u8]| match sign_extend(number(bytes), bytes.len().min(8) as u32 * 8) {
        small @ -9999..=9999 => small.to_string(),
        _ => format!("{:#x}", number(bytes)),
    };
    let value = |bytes: &[u8]| float(bytes).filter(|_| is_float).unwrap_or_else(|| integer(bytes));
    let pointer = scene.original.memory.patches_in(base + offset..base + offset + 1).first();
    let (ours, theirs) = match pointer {
        Some(patch) => (value(&ours), format!("the address of {}", original_thing(scene, patch.value))),
        None if value(&ours) == value(&theirs) => (hex::encode(ours), hex::encode(theirs)),
        None => (value(&ours), value(&theirs)),
    };
    match (piece.firm - piece.start <= size || name == "a constant", section.content) {
        (true, Content::Constant) if line.is_some() && (at == 0 || name != "a constant") => both(verb, &ours, &theirs),
        (true, Content::Variable | Content::Thread) => {
            format!("starts {name} at {ours}; the original starts it at {theirs}")
        }
        _ => format!("has {ours} at byte {at} of {name}; the original has {theirs}"),
    }
}

/// The first comparison with a float that the two sides make with different values.
fn comparison(ours: &[Line], theirs: &[Line]) -> Option<String> {
    let values = |lines: &[Line]| lines.iter().filter_map(|line| line.compared.clone()).collect::<Vec<_>>();
    let ours = values(ours);
    let theirs = values(theirs);
    let (ours, theirs) = ours.iter().zip(&theirs).find(|(one, other)| one != other && ours.len() == theirs.len())?;
    Some(both("compares with", ours, theirs))
}

pub(crate) fn difference(scene: Scene<'_>, mismatch: &Mismatch, root: (Piece, u64)) -> Difference {
    let Origin { function, instruction, holder } = mismatch.origin;
    let (ours, theirs) = function.map(|(piece, base)| listing::both(scene, piece, base)).unwrap_or_default();
    let at = |lines: &[Line]| lines.iter().rposition(|line| line.offset <= instruction);
    let our_line = at(&ours).map(|at| &ours[at]);
    let their_line = at(&theirs).map(|at| &theirs[at]);
    let direct = our_line.filter(|_| holder.is_none());
    let what = match &mismatch.cause {
        Cause::Code => {
            let text = |line: Option<&Line>| line.map_or("nothing".into(), |line| format!("`{}`", line.text));
            let one = text(our_line);
            let other = text(their_line);
            let spelling = if one == other { ", encoded in another way" } else { "" };
            comparison(&ours, &theirs).unwrap_or_else(|| both("has", &one, &other) + spelling)
        }
        Cause::Data { piece, base, offset } => data(scene, piece, *base, *offset, direct),
        Cause::Operand(ours, theirs) => {
            both(if holder.is_some() { "points to" } else { direct.map_or("uses", |it| it.verb) }, ours, theirs)
        }
        Cause::Said(what) | Cause::Refused(what) => what.clone(),
    };
    let through = holder.map(|(table, offset)| {
        let is_code = scene.unit.sections[table.section].content == Content::Code;
        format!("at byte {offset} of {}, ", if is_code { "its jump table".into() } else { our_piece(scene, &table, 0) })
    });
    let within = function.and_then(|(piece, _)| scene.name_of(&piece)).unwrap_or_default();
    let place =
        function.filter(|(piece, _)| piece.key() != root.0.key()).map(|(_, base)| format!("in {within} ({base:#x}), "));
    let is_code = matches!(mismatch.cause, Cause::Code);
    let offset = their_line.map_or(instruction, |line| line.offset);
    Difference {
        what: format!("{}{}{what}", place.unwrap_or_default(), through.unwrap_or_default()),
        address: Address(function.map_or(root.1, |(_, base)| base.wrapping_add(offset))),
        within,
        listing: listing::rows(&ours, &theirs, function.map_or(0, |(_, base)| base), offset, is_code),
    }
}
