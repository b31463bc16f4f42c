//! Python's compiled modules, from 3.7 to 3.13. A function's token is its place among a module's code objects.

pub(crate) mod marshal;

use std::collections::HashSet;
use std::rc::Rc;

use miette::Result;

use crate::builder::Builder;
use crate::bytecode::{Linker, Method, Op, Operand, listed};
use crate::{Format, Function, Instruction, ReferenceKind, damaged};
use marshal::{Code, Object};

/// For each version, its `opcode.opname`. After a colon comes what the argument is: a constant, a name, a local, a
/// free variable, or any other.
const OPCODES: &str = include_str!("opcodes.txt");
/// The first magic number of 3.7, of each later version, and of the first that is not read.
const MAGICS: [u16; 8] = [3390, 3400, 3420, 3430, 3450, 3500, 3550, 3600];
const HEADER_BYTES: usize = 16;
/// A constant's items are shown and indexed up to this many.
const MOST_ITEMS: usize = 1000;

struct Module {
    minor: u32,
    opcodes: Vec<&'static str>,
    /// Each with its dotted name in the module.
    codes: Vec<(String, Rc<Code>)>,
}

/// A constant as Python writes it, and the strings and numbers in it.
fn spell(constant: &Object, inner: &mut Vec<Operand>, room: &mut usize) -> String {
    *room = room.saturating_sub(1);
    let (shown, operand) = match constant {
        _ if *room == 0 => return "…".into(),
        Object::Word(word) => return word.to_string(),
        Object::Code(code) => return format!("<code {}>", code.name.text()),
        Object::List(items) => {
            let items: Vec<_> = items.iter().take(*room).map(|item| spell(item, inner, room)).collect();
            return format!("({})", items.join(", "));
        }
        Object::Int(int) => (int.to_string(), Operand::Numbers(vec![int.to_string()])),
        Object::Float(float) => (format!("{float:?}"), Operand::Numbers(vec![format!("{float:?}")])),
        Object::Text(text) => (format!("{text:?}"), Operand::Text(text.clone())),
        Object::Bytes(bytes) => {
            (format!("b'{}'", bytes.escape_ascii()), Operand::Text(crate::text::from_bytes(bytes).into()))
        }
    };
    inner.push(operand);
    shown
}

impl Module {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let magic = bytes.first_chunk().map_or(0, |magic| u16::from_le_bytes(*magic));
        let version = MAGICS.windows(2).position(|range| (range[0]..range[1]).contains(&magic));
        let version =
            version.ok_or_else(|| damaged(format!("its magic number {magic} is not that of Python 3.7 to 3.13")))?;
        let minor = 7 + version as u32;
        let Some(Object::Code(top)) = bytes.get(HEADER_BYTES..).and_then(|rest| marshal::read(rest, minor)) else {
            return Err(damaged("it is truncated, or holds no code"));
        };
        let mut seen = HashSet::new();
        let mut codes = vec![("<module>".to_owned(), top)];
        let mut done = 0;
        while let Some((outer, code)) = codes.get(done).cloned() {
            for constant in code.constants.items() {
                if let Object::Code(inner) = constant
                    && seen.insert(Rc::as_ptr(inner))
                {
                    let own = inner.name.text();
                    codes.push((
                        if done == 0 || minor >= 11 { own.to_owned() } else { format!("{outer}.{own}") },
                        inner.clone(),
                    ));
                }
            }
            done += 1;
        }
        Ok(Self {
            minor,
            opcodes: OPCODES.lines().nth(version).unwrap_or_default().split(' ').skip(1).collect(),
            codes,
        })
    }

    fn ops(&self, code: &Code) -> Vec<Op> {
        let Object::Bytes(instructions) = &code.instructions else { return Vec::new() };
        let mut ops = Vec::new();
        let mut argument = 0_usize;
        for ([opcode, low], offset) in instructions.as_chunks().0.iter().zip((0..).step_by(2)) {
            let entry = self.opcodes.get(usize::from(*opcode)).unwrap_or(&"-");
            let (name, kind) = entry.split_once(':').unwrap_or((entry, ""));
            argument = argument << 8 | usize::from(*low);
            let named = |all: &[Object], place: usize| all.get(place).map_or("?", Object::text).to_owned();
            match kind {
                _ if name == "CACHE" => {}
                "c" if let Some(constant) = code.constants.items().get(argument) => {
                    let mut inner = Vec::new();
                    let shown = spell(constant, &mut inner, &mut { MOST_ITEMS });
                    match (constant, &inner[..]) {
                        (Object::Text(_), [text]) => ops.push(Op { offset, text: name.into(), operand: text.clone() }),
                        _ => ops.push(Op {
                            offset,
                            text: format!("{name} {shown}").into(),
                            operand: Operand::Several(inner),
                        }),
                    }
                }
                "n" => {
                    // The low bits of some arguments are flags.
                    let flags = match name {
                        "LOAD_GLOBAL" if self.minor >= 11 => 1,
                        "LOAD_ATTR" if self.minor >= 12 => 1,
                        "LOAD_SUPER_ATTR" => 2,
                        _ => 0,
                    };
                    let kind = if name.starts_with("STORE") { ReferenceKind::Write } else { ReferenceKind::Read };
                    let operand = Operand::Name(kind, named(code.names.items(), argument >> flags).into());
                    ops.push(Op { offset, text: name.into(), operand });
                }
                "l" if name.matches("FAST").count() == 2 => {
                    let [one, other] = [argument >> 4, argument & 15].map(|place| named(code.locals.items(), place));
                    ops.push(Op::plain(offset, format!("{name} {one}, {other}")));
                }
                "l" => ops.push(Op::plain(offset, format!("{name} {}", named(code.locals.items(), argument)))),
                "f" => ops.push(Op::plain(offset, format!("{name} {}", named(&code.cells, argument)))),
                "" => ops.push(Op::plain(offset, name)),
                _ => ops.push(Op::plain(offset, format!("{name} {argument}"))),
            }
            if name != "EXTENDED_ARG" {
                argument = 0;
            }
        }
        ops
    }
}

pub(crate) fn index(out: &mut Builder, linker: &mut Linker, path: &str, bytes: &[u8]) -> Result<()> {
    let module = Module::parse(bytes)?;
    let file = out.file(path, Format::Pyc);
    let own = path.rsplit('!').next().unwrap_or(path).trim_end_matches(".pyc").trim_end_matches("/__init__");
    let class: Rc<str> = own.split(".cpython-").next().unwrap_or(own).replace('/', ".").into();
    for ((name, code), token) in module.codes.iter().zip(0..) {
        let parameters: Vec<&str> = code.locals.items().iter().take(code.parameters).map(Object::text).collect();
        let method =
            Method { class: class.clone(), name: name.clone(), signature: format!("({})", parameters.join(", ")) };
        let size = if let Object::Bytes(instructions) = &code.instructions { instructions.len() as u32 } else { 0 };
        let id = out.id_in(file, format!("code{token}"));
        linker.method(
            out,
            method,
            Function { id, file: Some(file), token, size, ..Function::default() },
            module.ops(code),
        );
    }
    Ok(())
}

pub(crate) fn listing(bytes: &[u8], function: &Function) -> Result<Vec<Instruction>> {
    let module = Module::parse(bytes)?;
    Ok(listed(module.codes.get(function.token as usize).map(|(_, code)| module.ops(code)).unwrap_or_default()))
}
