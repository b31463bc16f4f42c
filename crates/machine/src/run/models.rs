//! Library calls by what they mean. Some a side carries out alone, and some it puts to the other side as a request.

use super::side::{Block, Halt, Side, mix};
use super::state::State;
use super::strings::Library;
use super::watcher::Watcher;
use crate::code::float::Float;
use crate::code::lift::number;
use crate::code::op::{Kind, mask, signed};
use crate::world::layout::Area;
use crate::world::library::{Conversion, Import, Meaning, Piece, pieces};

/// What a library call asks of the world, however it is spelled.
#[derive(Debug, PartialEq)]
pub enum Request {
    Allocate(u64),
    Free(u64),
    /// With the stream, or `None` for the standard output.
    Print(Option<u64>, Vec<u8>),
    /// With the type of the number, its base, and the text.
    Parse(String, u32, Vec<u8>),
}

impl Side<'_> {
    pub fn parameters<W: Watcher>(
        &mut self,
        import: &Import,
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<[u128; 4], Halt> {
        let mut values = [0; 4];
        for (value, parts) in values.iter_mut().zip(&import.parameters) {
            *value = self.argument(parts, state, watcher)?;
        }
        Ok(values)
    }

    pub fn give_result<W: Watcher>(&mut self, import: &Import, mut value: u128, state: &State<'_>, watcher: &mut W) {
        let Some((is_float, size)) = import.result else { return };
        let convention = &self.world.instructions.convention;
        if !is_float && size == 4 && convention.word == 8 {
            // Nothing is promised of the register's upper half.
            value = value & mask(32) | self.junk_of(convention.results[0]) & !mask(32);
        }
        for part in convention.result(is_float, size.max(if is_float { 0 } else { convention.word })) {
            if is_float && part.size != size {
                value = Kind::Float(Float::Resize).apply(value, 0, u32::from(size) * 8, u32::from(part.size) * 8);
            }
            self.set(part, value);
            watcher.given(self.place, part, None, state);
            value = value.checked_shr(u32::from(part.size) * 8).unwrap_or(0);
        }
    }

    /// Carries out a call that nothing outside the function could notice. False if it is not one.
    pub fn carry_out<W: Watcher>(
        &mut self,
        import: &Import,
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<bool, Halt> {
        if import.meaning == Meaning::Plain {
            return Ok(false);
        }
        let values = self.parameters(import, state, watcher)?;
        let [a, b, c, _] = values.map(|value| value as u64);
        let (is_float, size) = import.result.unwrap_or((false, 4));
        let bits = u32::from(size) * 8;
        let layout = self.world.layout;
        let result = match import.meaning {
            Meaning::Round(direction) => Kind::Float(Float::Round).apply(values[0], direction.into(), bits, bits),
            Meaning::SquareRoot => Kind::Float(Float::SquareRoot).apply(values[0], 0, bits, bits),
            Meaning::Magnitude if is_float => values[0] & mask(bits - 1),
            Meaning::Magnitude => signed(values[0], bits).unsigned_abs(),
            Meaning::Mathematical => {
                let name = import.name.bytes().fold(0, |hash, byte| mix(hash, byte.into()));
                let answer = [a, b, c].into_iter().fold(name, mix).cast_signed() >> 40 >> (mix(name, a) % 24);
                let answer = i128::from(answer).cast_unsigned();
                if is_float { Kind::Float(Float::FromInteger).apply(answer, 0, 128, bits) } else { answer }
            }
            Meaning::Variable(number) => layout.library_variable(number).into(),
            Meaning::Errno => layout.errno().into(),
            Meaning::ThreadLocal => {
                let word = self.world.instructions.convention.word;
                let offset = self.peek(a.wrapping_add(word.into()), word, state, watcher)?;
                self.world.original.thread_block.wrapping_add(offset as u64).into()
            }
            Meaning::Memory { .. } => Library { side: self, state, watcher }.carry_out(&import.name, [a, b, c])?.into(),
            Meaning::Format => {
                let Some(text) = self.formatted(import, state, watcher)? else { return Ok(false) };
                let room = if import.name == "snprintf" { b } else { u64::MAX };
                if room > 0 {
                    let kept = &text[..text.len().min((room - 1).try_into().unwrap_or(usize::MAX))];
                    Library { side: self, state, watcher }.write(a, &[kept, &[0]].concat())?;
                }
                text.len() as u128
            }
            Meaning::Print | Meaning::Parse => return Ok(false),
            _ if self.plan.has_private_heap => {
                let block = layout
                    .object(crate::world::layout::OBJECTS + self.blocks.len() as u64 % crate::world::layout::BLOCKS);
                let Some(request) = self.request(import, state, watcher)? else { return Ok(true) };
                self.grant(import, &request, block, state, watcher)?;
                return Ok(true);
            }
            Meaning::Free if a == 0 => 0,
            _ => return Ok(false),
        };
        self.give_result(import, result, state, watcher);
        Ok(true)
    }

    /// What the call that it waits at asks for. `None` if it has no more meaning than its name and arguments.
    pub fn request<W: Watcher>(
        &mut self,
        import: &Import,
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<Option<Request>, Halt> {
        if import.meaning == Meaning::Plain {
            return Ok(None);
        }
        let [a, b, c, d] = self.parameters(import, state, watcher)?.map(|value| value as u64);
        let mut library = Library { side: self, state, watcher };
        let (stream, text) = match (import.meaning, import.name.as_str()) {
            (Meaning::Allocate, _) => return Ok(Some(Request::Allocate(a))),
            (Meaning::AllocateZeroed, _) => return Ok(Some(Request::Allocate(a.saturating_mul(b)))),
            (Meaning::Duplicate, _) => return Ok(Some(Request::Allocate(library.length(a, u64::MAX)? + 1))),
            (Meaning::Free, _) => return Ok((a != 0).then_some(Request::Free(a))),
            (Meaning::Parse, name) => {
                let text = library.bytes(a, u64::MAX, Some(0))?;
                let base = if import.parameters.len() == 3 { c as u32 } else { 10 };
                return Ok(Some(Request::Parse(self.parsed_type(name, import), base, text)));
            }
            (_, "puts") => (None, Some([library.bytes(a, u64::MAX, Some(0))?, vec![b'\n']].concat())),
            (_, "putchar") => (None, Some(vec![a as u8])),
            (_, "fputs") => (Some(b), Some(library.bytes(a, u64::MAX, Some(0))?)),
            (_, "fputc") => (Some(b), Some(vec![a as u8])),
            (_, "fwrite") => (Some(d), Some(library.bytes(a, b.saturating_mul(c), None)?)),
            (_, "printf") => (None, self.formatted(import, state, watcher)?),
            (_, "fprintf") => (Some(a), self.formatted(import, state, watcher)?),
            _ => return Ok(None),
        };
        Ok(text.map(|text| Request::Print(stream, text)))
    }

    /// `atoi` is `strtol` with its result cut short.
    fn parsed_type(&self, name: &str, import: &Import) -> String {
        let convention = &self.world.instructions.convention;
        let long = if convention.machine.windows { 4 } else { convention.word };
        match import.result {
            Some((true, _)) => "double".into(),
            Some((false, size)) if name.starts_with("strtou") => format!("uint{}_t", size * 8),
            Some((false, size)) => format!("int{}_t", size.max(long) * 8),
            None => name.into(),
        }
    }

    /// Says that the number ends after so many bytes, if the call asks where.
    pub fn end_number<W: Watcher>(
        &mut self,
        import: &Import,
        length: u64,
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<(), Halt> {
        let word = self.world.instructions.convention.word;
        let [text, end, ..] = self.parameters(import, state, watcher)?.map(|value| value as u64);
        if end == 0 {
            return Ok(());
        }
        self.store(number(end, word), number(text + length, word), Some(self.address()), state, watcher)
    }

    /// Finishes a call about the heap. An allocation gets `block`, which is zero if it fails.
    pub fn grant<W: Watcher>(
        &mut self,
        import: &Import,
        request: &Request,
        block: u64,
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<(), Halt> {
        match *request {
            Request::Allocate(size) if block != 0 => {
                let text = self.parameters(import, state, watcher)?[0] as u64;
                self.blocks.push(Block { start: block, size, is_freed: false });
                let mut library = Library { side: self, state, watcher };
                match import.meaning {
                    Meaning::AllocateZeroed => library.fill(block, 0, size)?,
                    Meaning::Duplicate => library.copy(block, text, size, false)?,
                    _ => {}
                }
            }
            Request::Free(start) => {
                let Area::Object(number) = self.world.layout.area(start) else {
                    return Err(Halt::Crash(format!("frees {start:#x}, which is not on the heap")));
                };
                let range = self.world.layout.object_range(number);
                if self
                    .blocks
                    .iter()
                    .rev()
                    .find(|it| range.contains(&it.start))
                    .is_some_and(|it| it.is_freed || it.start != start)
                {
                    return Err(Halt::Crash("frees a block twice, or not by its start".into()));
                }
                self.blocks.retain(|block| block.start != start);
                self.blocks.push(Block { start, size: 0, is_freed: true });
                self.written.take(&range);
            }
            _ => {}
        }
        self.give_result(import, block.into(), state, watcher);
        Ok(())
    }

    /// The text that a call of the `printf` family makes. `None` unless its format is a constant that is understood.
    fn formatted<W: Watcher>(
        &mut self,
        import: &Import,
        state: &mut State<'_>,
        watcher: &mut W,
    ) -> Result<Option<Vec<u8>>, Halt> {
        let world = self.world;
        let convention = &world.instructions.convention;
        let Some(position) = import.format else { return Ok(None) };
        let format = self.argument(&import.parameters[position], state, watcher)? as u64;
        let Some(pieces) = world.constant_text(format).and_then(|format| pieces(format, convention)) else {
            return Ok(None);
        };
        let mut more = import.more;
        let mut text = Vec::new();
        for piece in pieces {
            let mut conversion = match piece {
                Piece::Text(byte) => {
                    text.push(byte);
                    continue;
                }
                Piece::Conversion(conversion) => conversion,
            };
            while conversion.manner.contains('*') {
                let number = self.argument(&more.next(convention, false, 4), state, watcher)? as i32;
                conversion.manner = conversion.manner.replacen('*', &number.to_string(), 1);
            }
            let parts = more.next(convention, conversion.is_float, conversion.size.max(4));
            let value = self.argument(&parts, state, watcher)? & mask(u32::from(conversion.size) * 8);
            let shown = match conversion.letter {
                b's' => {
                    let most = conversion.manner.split_once('.').and_then(|(_, most)| most.parse().ok());
                    Library { side: self, state, watcher }.bytes(value as u64, most.unwrap_or(u64::MAX), Some(0))?
                }
                _ => plain_text(&conversion, value),
            };
            // Only sameness matters, so a width or a flag stands in the text as it was written.
            if !conversion.manner.is_empty() {
                text.extend(format!("%{}:", conversion.manner).bytes());
            }
            text.extend(shown);
        }
        Ok(Some(text))
    }
}

fn plain_text(conversion: &Conversion, value: u128) -> Vec<u8> {
    let text = match conversion.letter {
        b'c' => return vec![value as u8],
        b'd' | b'i' => signed(value, u32::from(conversion.size) * 8).to_string(),
        b'u' => value.to_string(),
        b'x' => format!("{value:x}"),
        b'X' => format!("{value:X}"),
        b'o' => format!("{value:o}"),
        b'p' => format!("{value:#x}"),
        letter => format!("{:?}{}", f64::from_bits(value as u64), char::from(letter)),
    };
    text.into_bytes()
}
