//! What each cell of a state is called, by the rebuild's own names and types where it has them.

use miette::{Result, miette};
use native::{Definition, Type};
use serde::{Deserialize, Serialize};

use crate::code::convention::{Arguments, Passed};
use crate::code::op::{mask, signed};
use crate::run::state::{Cell, Place};
use crate::world::World;
use crate::world::layout::{Area, OBJECTS};
use crate::world::names::offset_from;

/// A name leads through no more pointers than this.
const DEEPEST: usize = 6;

/// The inclusive range of the cells with one name.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Domain {
    pub name: String,
    pub least: i128,
    pub greatest: i128,
}

impl Domain {
    /// Reads `NAME=LOW..HIGH`.
    pub fn read(text: &str) -> Result<Self> {
        let read = || {
            let (name, range) = text.rsplit_once('=')?;
            let (least, greatest) = range.split_once("..").unwrap_or((range, range));
            let domain = Self {
                name: name.replace(' ', ""),
                least: super::text::number(least)?,
                greatest: super::text::number(greatest)?,
            };
            (domain.least <= domain.greatest && !domain.name.is_empty()).then_some(domain)
        };
        let help = "write a name as a counterexample shows it, and whole numbers: n=0..4096, or 's->mode=1..3'";
        read().ok_or_else(|| miette!(code = "bad_domain", help = help, "{text:?} is not a name and a range"))
    }

    /// `value` has `size` bytes.
    pub fn holds(&self, value: u128, size: u8) -> bool {
        let bits = u32::from(size) * 8;
        let value = if self.least < 0 { signed(value & mask(bits), bits) } else { (value & mask(bits)).cast_signed() };
        (self.least..=self.greatest).contains(&value)
    }
}

#[derive(Clone)]
pub struct Named {
    pub name: String,
    pub kind: Option<Type>,
}

pub struct Naming<'a> {
    pub world: &'a World,
    pub cells: &'a [Cell],
}

impl Naming<'_> {
    pub fn name(&self, place: Place, call: u32) -> Named {
        self.name_within(place, call, DEEPEST)
    }

    /// How many of a cell's bytes its declared type has.
    pub fn size(&self, cell: &Cell, named: &Named) -> u8 {
        let declared = named.kind.as_ref().map(|kind| self.world.size_of(kind)).filter(|size| (1..16).contains(size));
        declared.map_or(cell.place.size(), |size| cell.place.size().min(size as u8))
    }

    /// The cell that points into an object.
    pub fn pointer_to(&self, object: u64) -> Option<&Cell> {
        self.cells.iter().find(|cell| self.world.layout.object_of(cell.value) == Some(object))
    }

    fn parameter(&self, is_it: impl Fn(Passed) -> bool) -> Option<Named> {
        let convention = &self.world.instructions.convention;
        let types = &self.world.rebuilt.linked.described.types;
        let prototype = types.prototypes.get(&self.world.rebuilt.entry)?;
        let is_composite = |kind: &Type| matches!(kind, Type::Named(name) if !matches!(types.definitions.get(name), Some(Definition::Enum { .. })));
        let mut arguments = Arguments::default();
        for (name, kind) in
            self.world.parameters().take_while(|(_, kind)| !is_composite(kind) && !is_composite(&prototype.result))
        {
            let parts =
                arguments.next(convention, matches!(kind, Type::Float(_)), self.world.size_of(kind).clamp(1, 16) as u8);
            match parts.iter().position(|part| is_it(*part)) {
                _ if name.is_empty() => {}
                Some(0) if parts.len() == 1 => return Some(Named { name: name.clone(), kind: Some(kind.clone()) }),
                Some(half) => {
                    return Some(Named { name: format!("{name}.{}", ["low", "high"][half.min(1)]), kind: None });
                }
                None => {}
            }
        }
        None
    }

    fn name_within(&self, place: Place, call: u32, depth: usize) -> Named {
        let plain = |name: String| Named { name, kind: None };
        let registers = &self.world.instructions.registers;
        let (address, size) = match place {
            Place::Failure => return plain(format!("allocation {call} fails")),
            Place::Unread => return plain(format!("bytes that call {call} leaves unread")),
            Place::Register(slot) if call > 0 && slot.at == self.world.instructions.convention.results[0].at => {
                return plain(format!("result{call}"));
            }
            Place::Register(slot) if call > 0 => return plain(format!("result{call}.{}", registers.name(slot))),
            Place::Register(slot) => {
                let parameter =
                    self.parameter(|passed| matches!(passed, Passed::Register(register) if register.at == slot.at));
                return parameter.unwrap_or_else(|| plain(registers.name(slot)));
            }
            Place::Memory { address, size } => (address, size),
        };
        let layout = self.world.layout;
        match layout.area(address) {
            Area::Arguments => {
                let above = address - layout.stack();
                let parameter =
                    self.parameter(|passed| matches!(passed, Passed::Stack { offset, .. } if offset == above));
                parameter.unwrap_or_else(|| plain(offset_from("stack", above)))
            }
            Area::Frame => plain(format!("local-{:#x}", layout.stack() - address)),
            Area::Thread if address == layout.errno() => plain("errno".into()),
            Area::Thread if address > layout.errno() => plain(format!("library{}", (address - layout.errno()) / 64)),
            Area::Object(object) => match self.pointer_to(object) {
                Some(cell) if depth > 0 => {
                    let pointer = self.name_within(cell.place, cell.call, depth - 1);
                    self.through(&pointer, address.wrapping_sub(cell.value as u64).cast_signed(), size)
                }
                _ if object >= OBJECTS => plain(offset_from(
                    &format!("block{}", object - OBJECTS),
                    address.wrapping_sub(layout.object(object)),
                )),
                _ => plain(format!("{address:#x}")),
            },
            _ if self.world.content(address, size).is_none() && layout.area(address) != Area::Thread => {
                plain(format!("{address:#x}"))
            }
            _ => self.global(address, size),
        }
    }

    fn global(&self, address: u64, size: u8) -> Named {
        let rebuilt = &self.world.rebuilt;
        for (own, start) in &rebuilt.meant {
            if let (Some(kind), Some(defined)) =
                (rebuilt.linked.described.types.variables.get(own), rebuilt.defined(*own))
                && (*start..start + defined.size).contains(&address)
            {
                return self.part(defined.name.clone(), kind, address - start, size);
            }
        }
        Named { name: self.world.label(address), kind: None }
    }

    /// What lies `offset` bytes from where `pointer` points.
    fn through(&self, pointer: &Named, offset: i64, size: u8) -> Named {
        let name = &pointer.name;
        let Some(Type::Pointer(kind)) =
            pointer.kind.as_ref().filter(|kind| matches!(kind, Type::Pointer(to) if self.world.size_of(to) > 0))
        else {
            let sign = if offset < 0 { "-" } else { "" };
            return Named { name: format!("{name}->{sign}{:#x}", offset.unsigned_abs()), kind: None };
        };
        let stride = self.world.size_of(kind).cast_signed();
        let index = offset.div_euclid(stride);
        let mut named = self.part(format!("{name}[{index}]"), kind, offset.rem_euclid(stride) as u64, size);
        named.name = named.name.replacen(&format!("{name}[0]."), &format!("{name}->"), 1);
        named
    }

    fn part(&self, name: String, kind: &Type, offset: u64, size: u8) -> Named {
        let definitions = &self.world.rebuilt.linked.described.types.definitions;
        match kind {
            Type::Array(_, element) if self.world.size_of(element) > 0 => {
                let stride = self.world.size_of(element);
                return self.part(format!("{name}[{}]", offset / stride), element, offset % stride, size);
            }
            Type::Named(tag) => {
                if let Some(Definition::Struct { fields, .. } | Definition::Union { fields, .. }) = definitions.get(tag)
                {
                    let holds = |field: &&native::Field| {
                        offset
                            .checked_sub(field.offset.into())
                            .is_some_and(|within| within < self.world.size_of(&field.kind))
                    };
                    if let Some(field) = fields
                        .iter()
                        .filter(holds)
                        .min_by_key(|field| self.world.size_of(&field.kind) != u64::from(size))
                    {
                        return self.part(
                            format!("{name}.{}", field.name),
                            &field.kind,
                            offset - u64::from(field.offset),
                            size,
                        );
                    }
                }
            }
            _ => {}
        }
        Named { name: offset_from(&name, offset), kind: (offset == 0).then(|| kind.clone()) }
    }
}
