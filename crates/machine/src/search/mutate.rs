//! Changes a state that reached something new, in the hope of reaching more.

use super::check::Entry;
use super::make::Values;
use crate::code::op::mask;
use crate::run::state::{Case, Cell, Place};
use crate::world::World;

pub fn mutate(world: &World, values: &mut Values, entry: &Entry, other: &Case) -> Case {
    let mut case = entry.case.clone();
    for _ in 0..1 << values.rng.u32(..3).min(values.rng.u32(..4)) {
        if case.cells.is_empty() {
            break;
        }
        let count = case.cells.len();
        // The cells that are read first decide most.
        let early = values.rng.bool();
        let chosen = values.rng.usize(..if early { count.min(24) } else { count });
        let cell = &mut case.cells[chosen];
        let size = cell.place.size();
        match values.rng.u8(..20) {
            0..=6 => follow_comparison(values, entry, &mut case),
            7..=9 => _ = case.cells.remove(chosen),
            10 | 11 => cell.value = values.integer(size),
            12 => cell.value = cell.value.wrapping_add_signed(values.rng.i128(-4..=4)),
            13 => cell.value ^= 1 << values.rng.u32(..u32::from(size) * 8),
            14 => case.cells.truncate(chosen),
            15 if !entry.hints.is_empty() => {
                let hint = &entry.hints[values.rng.usize(..entry.hints.len())];
                case.cells.extend(hint);
            }
            16 if !other.cells.is_empty() => {
                let start = values.rng.usize(..other.cells.len());
                for cell in other.cells[start..].iter().take(1 + values.rng.usize(..8)) {
                    set(&mut case, *cell);
                }
            }
            17 if world.layout.object_of(cell.value).is_none() => {
                cell.value = cell.value.wrapping_mul(2 + values.rng.u128(..30))
            }
            _ => {
                let alike: Vec<_> = case.cells.iter().filter(|it| it.place.size() == size).map(|it| it.value).collect();
                let apart = if values.rng.bool() { 0 } else { values.rng.i128(-9..40) };
                case.cells[chosen].value = alike[values.rng.usize(..alike.len())].wrapping_add_signed(apart);
            }
        }
    }
    for cell in &mut case.cells {
        cell.value &= mask(u32::from(cell.place.size()) * 8);
    }
    case
}

pub fn set(case: &mut Case, cell: Cell) {
    match case.cells.iter_mut().find(|known| known.call == cell.call && known.place == cell.place) {
        Some(known) => known.value = cell.value,
        None => case.cells.push(cell),
    }
}

/// Gives a cell that was compared the value that it was compared with, or one next to it.
fn follow_comparison(values: &mut Values, entry: &Entry, case: &mut Case) {
    if entry.comparisons.is_empty() {
        return;
    }
    let (mut had, mut wanted, size) = entry.comparisons[values.rng.usize(..entry.comparisons.len())];
    if values.rng.bool() {
        std::mem::swap(&mut had, &mut wanted);
    }
    let step = wanted.wrapping_sub(had).wrapping_add_signed([0, 0, 1, -1][values.rng.usize(..4)]);
    let step = crate::code::op::signed(step & mask(u32::from(size) * 8), u32::from(size) * 8);
    let is_operand = |cell: &Cell| {
        let bits = u32::from(size.min(cell.place.size())) * 8;
        cell.place != Place::Failure && cell.value & mask(bits) == had & mask(bits)
    };
    let mut candidates: Vec<_> = (0..case.cells.len()).filter(|index| is_operand(&case.cells[*index])).collect();
    // What was compared may be a cell plus something.
    if candidates.is_empty() {
        candidates.push(values.rng.usize(..case.cells.len()));
    }
    let cell = &mut case.cells[candidates[values.rng.usize(..candidates.len())]];
    cell.value = cell.value.wrapping_add_signed(step);
}
