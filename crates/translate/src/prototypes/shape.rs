//! A prototype as the places of its arguments and result, and as a type in C.

use machine::code::convention::{Arguments, Convention, Passed};
use machine::code::op::Slot;
use machine::code::outline::Byte;
use native::{Prototype, Type};

/// What lies further up the stack is the caller's own, and no argument.
pub(super) const MOST_WORDS: u64 = 8192;

/// The arguments that are known so far.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Takes {
    /// For each register in the order of its kind, how many of its bytes. Zero for one that is only skipped.
    pub integers: Vec<u8>,
    pub floats: Vec<u8>,
    /// Words on the stack.
    pub words: u64,
}

#[derive(Clone, Default, PartialEq)]
pub struct Shape {
    pub parameters: Vec<Passed>,
    /// The integer registers first.
    pub result: Vec<Slot>,
    /// More arguments may follow these. For a call: it says how many floats it passes, as a call of such a function must.
    pub is_open: bool,
    /// On i386: the first parameter is where its result goes, and it takes that off the stack.
    pub returns_in_memory: bool,
}

/// The registers for integer arguments. On i386 only a compiler's private conventions have any.
pub(super) fn integer_registers(convention: &Convention) -> &[Slot] {
    if convention.integers.is_empty() { &convention.arguments } else { &convention.integers }
}

impl Takes {
    pub fn add(&mut self, convention: &Convention, place: Passed) {
        match place {
            Passed::Register(slot) => self.add_byte(convention, Byte::Register(slot.bytes().end - 1)),
            Passed::Stack { offset, size } => {
                self.add_byte(convention, Byte::Stack((offset + u64::from(size) - 1).cast_signed()))
            }
        }
    }

    pub fn add_byte(&mut self, convention: &Convention, byte: Byte) {
        match byte {
            Byte::Register(byte) => {
                for (registers, sizes) in
                    [(integer_registers(convention), &mut self.integers), (&convention.floats, &mut self.floats)]
                {
                    if let Some(place) = registers.iter().position(|register| register.bytes().contains(&byte)) {
                        sizes.resize(sizes.len().max(place + 1), 0);
                        sizes[place] = sizes[place].max(if byte - registers[place].bytes().start < 4 { 4 } else { 8 });
                    }
                }
            }
            Byte::Stack(offset) => {
                let within =
                    offset.cast_unsigned().wrapping_sub(convention.first_stack_argument) / u64::from(convention.word);
                if within < MOST_WORDS {
                    self.words = self.words.max(within + 1);
                }
            }
        }
    }

    /// The places that hold something.
    pub fn held(&self, convention: &Convention) -> Vec<Passed> {
        let integers = integer_registers(convention).iter().zip(&self.integers);
        let registers = integers.chain(convention.floats.iter().zip(&self.floats)).filter(|(_, size)| **size > 0);
        let mut places: Vec<_> = registers.map(|(register, size)| Passed::Register(register.low(*size))).collect();
        for word in 0..self.words {
            let offset = convention.first_stack_argument + word * u64::from(convention.word);
            places.push(Passed::Stack { offset, size: convention.word });
        }
        places
    }

    pub fn holds(&self, convention: &Convention, register: Slot) -> bool {
        self.held(convention).iter().any(|place| place.is_in(register))
    }

    /// Those, and each place that C has to fill to get to them.
    pub fn places(&self, convention: &Convention) -> Vec<Passed> {
        let mut filled = self.clone();
        if self.words > 0 {
            filled.integers.resize(self.integers.len().max(convention.integers.len()), 0);
        }
        for size in filled.integers.iter_mut().chain(&mut filled.floats) {
            *size = if *size == 0 { convention.word } else { *size };
        }
        filled.held(convention)
    }
}

pub fn type_of(convention: &Convention, place: Passed) -> String {
    let floats = convention.floats.iter().chain(&convention.float_results);
    let is_float = matches!(place, Passed::Register(slot) if floats.clone().any(|register| register.at == slot.at));
    format!("{}{}", if is_float { 'f' } else { 'u' }, u32::from(place.size()) * 8)
}

/// Two integer registers are one wide number. Any other pair is a struct, which `declarations` defines.
pub fn result_type(convention: &Convention, result: &[Slot]) -> String {
    let types: Vec<_> = result.iter().map(|slot| type_of(convention, Passed::Register(*slot))).collect();
    match &types[..] {
        [] => "void".into(),
        [only] => only.clone(),
        _ if result == convention.integer_results => format!("u{}", 2 * convention.bits()),
        _ => format!("struct {}", types.join("_")),
    }
}

impl Shape {
    /// `None` if the result, or a parameter, is no number or pointer of up to 64 bits.
    pub fn stated(convention: &Convention, prototype: &Prototype) -> Option<Self> {
        let size = |kind: &Type| convention.scalar_size(kind).filter(|size| *size <= 8);
        let is_float = |kind: &Type| matches!(kind, Type::Float(_));
        let mut shape = Self::default();
        let mut places = Arguments::default();
        for (_, kind) in &prototype.parameters {
            shape.parameters.extend(places.next(convention, is_float(kind), size(kind)?));
        }
        if prototype.result != Type::Void {
            shape.result = convention.result(is_float(&prototype.result), size(&prototype.result)?.max(4));
        }
        (!prototype.variadic).then_some(shape)
    }

    /// As the decompiler spells it: `u64(u64, f32)`.
    pub fn c_type(&self, convention: &Convention) -> String {
        format!("{}({})", result_type(convention, &self.result), self.list(convention, false))
    }

    /// Its parameters' types, perhaps with their names.
    pub fn list(&self, convention: &Convention, has_names: bool) -> String {
        let mut list = Vec::new();
        for (number, place) in (1..).zip(&self.parameters).skip(self.returns_in_memory.into()) {
            let kind = type_of(convention, *place);
            list.push(if has_names { format!("{kind} param_{number}") } else { kind });
        }
        match (list.is_empty(), self.is_open) {
            (true, true) => String::new(),
            (true, false) => "void".into(),
            (false, true) => list.join(", ") + ", ...",
            (false, false) => list.join(", "),
        }
    }
}
