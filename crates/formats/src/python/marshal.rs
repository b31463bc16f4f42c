//! Python's `marshal` format.

use std::rc::Rc;

use crate::containers::cursor::Cursor;
use crate::text;

const DEEPEST: usize = 200;
/// In a type's byte: later objects may refer to this one.
const REFERRED: u8 = 0x80;

#[derive(Clone)]
pub(crate) enum Object {
    /// One that is shown as this word, such as `None`.
    Word(Rc<str>),
    Int(i128),
    Float(f64),
    Text(Rc<str>),
    Bytes(Rc<[u8]>),
    List(Rc<[Object]>),
    Code(Rc<Code>),
}

pub(crate) struct Code {
    pub name: Object,
    pub parameters: usize,
    pub instructions: Object,
    pub constants: Object,
    pub names: Object,
    pub locals: Object,
    /// Since 3.11 they are among the locals.
    pub cells: Vec<Object>,
}

impl Object {
    pub fn items(&self) -> &[Object] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub fn text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "?" }
    }
}

struct Reader<'a> {
    rest: Cursor<'a>,
    minor: u32,
    referred: Vec<Object>,
}

impl Reader<'_> {
    fn list(&mut self, count: usize, depth: usize) -> Option<Object> {
        Some(Object::List((0..count).map(|_| self.object(depth)).collect::<Option<Vec<_>>>()?.into()))
    }

    fn long(&mut self) -> Option<Object> {
        let count = self.rest.number(4)? as i32;
        let digits = self.rest.take(2 * count.unsigned_abs() as usize)?.as_chunks().0;
        let size = digits
            .iter()
            .rev()
            .try_fold(0_i128, |all, digit| all.checked_mul(1 << 15)?.checked_add(u16::from_le_bytes(*digit).into()));
        Some(size.map_or(Object::Word("(a very large integer)".into()), |size| {
            Object::Int(size * i128::from(count.signum()))
        }))
    }

    fn code(&mut self, depth: usize) -> Option<Object> {
        let mut parameters = self.rest.number(4)?;
        self.rest.take(if self.minor >= 8 { 4 } else { 0 })?;
        parameters += self.rest.number(4)?;
        self.rest.take(if self.minor >= 11 { 8 } else { 12 })?;
        let parts = self.list(8, depth)?;
        let [instructions, constants, names, locals, free, cells, _, name] = parts.items().to_vec().try_into().ok()?;
        self.rest.take(4)?;
        self.list(if self.minor >= 11 { 2 } else { 1 }, depth)?;
        let cells = if self.minor >= 11 { locals.items().to_vec() } else { [cells.items(), free.items()].concat() };
        Some(Object::Code(Code { name, parameters, instructions, constants, names, locals, cells }.into()))
    }

    fn object(&mut self, depth: usize) -> Option<Object> {
        let depth = depth.checked_sub(1)?;
        let kind = self.rest.number(1)? as u8;
        let place = self.referred.len();
        if kind & REFERRED != 0 {
            self.referred.push(Object::Word("...".into()));
        }
        let object = match kind & !REFERRED {
            b'N' => Object::Word("None".into()),
            b'T' => Object::Word("True".into()),
            b'F' => Object::Word("False".into()),
            b'.' => Object::Word("...".into()),
            b'S' => Object::Word("StopIteration".into()),
            b'i' => Object::Int((self.rest.number(4)? as i32).into()),
            b'l' => self.long()?,
            b'g' => Object::Float(f64::from_le_bytes(*self.rest.take(8)?.first_chunk()?)),
            b'y' => {
                let parts = self.rest.take(16)?.as_chunks().0;
                Object::Word(format!("({:?}{:+?}j)", f64::from_le_bytes(parts[0]), f64::from_le_bytes(parts[1])).into())
            }
            b's' => Object::Bytes(self.rest.counted(4)?.into()),
            b'u' | b't' | b'a' | b'A' => Object::Text(text::from_bytes(self.rest.counted(4)?).into()),
            b'z' | b'Z' => Object::Text(text::from_bytes(self.rest.counted(1)?).into()),
            short @ (b')' | b'(' | b'[' | b'<' | b'>') => {
                let count = self.rest.number(if short == b')' { 1 } else { 4 })?;
                self.list(count, depth)?
            }
            b'r' => self.referred.get(self.rest.number(4)?)?.clone(),
            b'c' => self.code(depth)?,
            _ => return None,
        };
        if kind & REFERRED != 0 {
            self.referred[place] = object.clone();
        }
        Some(object)
    }
}

/// `minor` is that of the Python 3 which wrote it.
pub(crate) fn read(bytes: &[u8], minor: u32) -> Option<Object> {
    Reader { rest: Cursor(bytes), minor, referred: Vec::new() }.object(DEEPEST)
}
