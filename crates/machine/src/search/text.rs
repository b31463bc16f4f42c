//! A state as text. Each cell is a key such as `s->mode @0x100800010010:4`, with its value.
//!
//! What comes before the `@` is only for the reader. After it is a register, or an address and a size. Before either
//! may stand the number of the call that leaves it so: `@2/rax`, `@2/0x100800010010:4`, or `@2/fails`.

use super::naming::Naming;
use crate::code::op::{Slot, mask, signed};
use crate::run::state::{Case, Cell, Place};
use crate::world::World;

/// Keys with their values, which are numbers.
pub type CaseText = Vec<(String, String)>;

const FILL: &str = "other bytes";
const MOST_CELLS: usize = 1_000_000;

pub fn number(text: &str) -> Option<i128> {
    let text = text.trim().replace('_', "");
    let (sign, digits) = text.strip_prefix('-').map_or((1, text.as_str()), |digits| (-1, digits));
    let magnitude = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => u128::from_str_radix(digits, 16),
        None => digits.parse(),
    };
    Some(magnitude.ok()?.cast_signed().wrapping_mul(sign))
}

pub fn write(world: &World, case: &Case) -> CaseText {
    let naming = Naming { world, cells: &case.cells };
    let mut text = Vec::new();
    for cell in &case.cells {
        let place = match cell.place {
            Place::Register(slot) => world.instructions.registers.name(slot),
            Place::Memory { address, size } => format!("{address:#x}:{size}"),
            Place::Failure => "fails".into(),
            Place::Unread => "unread".into(),
        };
        let name = naming.name(cell.place, cell.call).name;
        let key = match (cell.call, cell.place) {
            (0, _) if name == place => name,
            (0, _) => format!("{name} @{place}"),
            (call, Place::Memory { .. }) => format!("{name} after call {call} @{call}/{place}"),
            (call, _) => format!("{name} @{call}/{place}"),
        };
        let value = match signed(cell.value, u32::from(cell.place.size()) * 8) {
            small @ -0x1000..0 if cell.place.size() >= 4 => small.to_string(),
            _ if cell.value < 0x1000 => cell.value.to_string(),
            _ => format!("{:#x}", cell.value),
        };
        text.push((key, value));
    }
    text.extend((case.fill != 0).then(|| (FILL.to_owned(), case.fill.to_string())));
    text
}

pub fn read(world: &World, inputs: &[Slot], text: &CaseText) -> Result<Case, String> {
    if text.len() > MOST_CELLS {
        return Err(format!("a state may have at most {MOST_CELLS} values"));
    }
    let mut case = Case::default();
    for (key, value) in text {
        let value =
            number(value).ok_or_else(|| format!("{key} is {value}, which is not a whole number"))?.cast_unsigned();
        if key == FILL {
            case.fill = value as u8;
            continue;
        }
        let parameter = || {
            let is_named = |slot: &&Slot| Naming { world, cells: &[] }.name(Place::Register(**slot), 0).name == *key;
            Some((0, Place::Register(*inputs.iter().find(is_named)?)))
        };
        let (call, place) = parameter().or_else(|| place(world, key)).ok_or_else(|| {
            format!("{key:?} is not a parameter, a register, or an address and a size such as \"0x100800010010:4\"")
        })?;
        let bits = u32::from(place.size()) * 8;
        if value & mask(bits) != value && signed(value & mask(bits), bits).cast_unsigned() != value {
            return Err(format!("the value of {key} does not fit in {bits} bits"));
        }
        case.cells.push(Cell { call, place, value: value & mask(bits), reader: 0 });
    }
    Ok(case)
}

fn place(world: &World, key: &str) -> Option<(u32, Place)> {
    let key = key.rsplit('@').next()?.trim();
    let (call, key) = key.split_once('/').unwrap_or(("0", key));
    let (start, size) = key.split_once(':').map_or((key, None), |(start, size)| (start, Some(size)));
    let size = size.map(str::parse::<u8>).transpose().ok()?;
    if size.is_some_and(|size| !(1..=16).contains(&size)) {
        return None;
    }
    let place = match number(start) {
        _ if start == "fails" => Place::Failure,
        _ if start == "unread" => Place::Unread,
        Some(address) => {
            Place::Memory { address: u64::try_from(address).ok().filter(|it| *it < u64::MAX - 16)?, size: size? }
        }
        None => {
            let (name, skipped) = start.split_once('+').unwrap_or((start, "0"));
            let register = world.instructions.registers.find(&name.to_lowercase())?;
            let skipped = skipped.parse::<u8>().ok()?;
            let size = size.unwrap_or(register.size);
            (size <= 16 && skipped.checked_add(size)? <= register.size)
                .then_some(Place::Register(register.part(skipped, size)))?
        }
    };
    Some((call.parse().ok()?, place))
}
