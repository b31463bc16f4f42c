//! A state: the registers, memory and answers that a run starts from, each made up when it is first read.

use rustc_hash::FxHashMap;

use super::bytes::Bytes;
use crate::code::op::{Slot, mask};
use crate::world::World;
use crate::world::layout::{BLOCKS, OBJECTS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    Register(Slot),
    Memory {
        address: u64,
        size: u8,
    },
    /// Not zero if the allocation fails.
    Failure,
    /// How many bytes of a text follow the number that was read from it.
    Unread,
}

impl Place {
    pub fn size(self) -> u8 {
        match self {
            Self::Register(Slot { size, .. }) | Self::Memory { size, .. } => size,
            Self::Failure | Self::Unread => 1,
        }
    }
}

/// One made-up value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell {
    /// Counted from 1: the call that leaves it so. Zero at the start.
    pub call: u32,
    pub place: Place,
    pub value: u128,
    /// The same for cells that one piece of code reads.
    pub reader: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Case {
    pub cells: Vec<Cell>,
    /// Every byte that no cell gives. A call leaves such a byte as it was.
    pub fill: u8,
}

/// Chooses the values of cells that a case does not have yet.
pub trait Maker {
    /// `earlier` is what it held before the last call.
    fn make(&mut self, cell: &Cell, earlier: Option<u128>, state: &State<'_>) -> u128;
}

pub struct State<'a> {
    world: &'a World,
    pub cells: Vec<Cell>,
    is_read: Vec<bool>,
    fill: u8,
    /// For each call and aligned run of eight bytes: one more than the number of the cell of each byte.
    memory: FxHashMap<(u32, u64), [u32; 8]>,
    others: FxHashMap<(u32, Place), usize>,
    /// What memory was last known to hold.
    earlier: Bytes,
    maker: Option<&'a mut dyn Maker>,
    pub objects: u64,
    /// How many calls have been made, and the last of them that may have changed memory.
    pub calls: u32,
    pub renewed: u32,
    /// For each side and object, the addresses from the lowest that it reached to the highest.
    pub reach: [FxHashMap<u64, (u64, u64)>; 2],
}

/// Takes a cell's bytes. False if another has one of them.
fn claims(taken: &mut FxHashMap<(u32, u64), u8>, cell: &Cell) -> bool {
    let Place::Memory { address, size } = cell.place else { return true };
    let bytes = ((1_u32 << size) - 1) << (address % 8);
    let words =
        || (0..3).map(|word| ((cell.call, address / 8 + word), (bytes >> (word * 8)) as u8)).filter(|(_, it)| *it != 0);
    if words().any(|(key, wanted)| taken.get(&key).is_some_and(|held| held & wanted != 0)) {
        return false;
    }
    for (key, wanted) in words() {
        *taken.entry(key).or_default() |= wanted;
    }
    true
}

impl<'a> State<'a> {
    pub fn new(world: &'a World, case: &Case, maker: Option<&'a mut dyn Maker>) -> Self {
        let mut state = Self {
            world,
            cells: Vec::with_capacity(case.cells.len() + 16),
            is_read: Vec::with_capacity(case.cells.len() + 16),
            fill: case.fill,
            memory: FxHashMap::with_capacity_and_hasher(case.cells.len() + 16, Default::default()),
            others: FxHashMap::default(),
            earlier: Bytes::default(),
            maker,
            objects: 0,
            calls: 0,
            renewed: 0,
            reach: Default::default(),
        };
        // Of two cells that share a byte only the later counts, or a wide read and a narrow one would disagree.
        let mut taken = FxHashMap::default();
        let mut cells: Vec<_> = case.cells.iter().rev().filter(|cell| claims(&mut taken, cell)).collect();
        cells.reverse();
        for cell in cells {
            state.add(*cell);
            if let (0, Place::Memory { address, size }) = (cell.call, cell.place) {
                state.earlier.write(address, size, state.in_order(cell.value, size));
            }
        }
        state
    }

    /// The cells that were read.
    pub fn case(&self) -> Case {
        let read = self.cells.iter().zip(&self.is_read).filter(|(_, is_read)| **is_read);
        Case { cells: read.map(|(cell, _)| *cell).collect(), fill: self.fill }
    }

    /// The address of an object that nothing points to yet.
    pub fn new_object(&self) -> u64 {
        self.world.layout.object(self.objects % OBJECTS)
    }

    pub fn block(&self, call: u32) -> u64 {
        self.world.layout.object(OBJECTS + u64::from(call) % BLOCKS)
    }

    fn add(&mut self, cell: Cell) -> usize {
        let number = self.cells.len();
        if let Some(object) = self.world.layout.object_of(cell.value).filter(|object| *object < OBJECTS) {
            self.objects = self.objects.max(object + 1);
        }
        match cell.place {
            Place::Memory { address, size } => {
                for byte in address..address.saturating_add(size.into()) {
                    self.memory.entry((cell.call, byte / 8)).or_default()[byte as usize % 8] = number as u32 + 1;
                }
            }
            place => _ = self.others.insert((cell.call, place), number),
        }
        self.cells.push(cell);
        self.is_read.push(false);
        number
    }

    /// The cell of a register, or of an allocation's failure.
    pub fn cell(&mut self, place: Place, reader: u64) -> usize {
        let number = match self.others.get(&(self.calls, place)) {
            Some(number) => *number,
            None => self.make(Cell { call: self.calls, place, value: 0, reader }, None),
        };
        self.is_read[number] = true;
        self.cells[number].reader = reader;
        number
    }

    fn make(&mut self, mut cell: Cell, earlier: Option<u128>) -> usize {
        cell.value = earlier.unwrap_or(0);
        if let Some(maker) = self.maker.take() {
            cell.value = maker.make(&cell, earlier, self) & mask(u32::from(cell.place.size()) * 8);
            self.maker = Some(maker);
        }
        self.add(cell)
    }

    /// The cell that holds a byte after a call.
    pub fn cell_at(&self, call: u32, address: u64) -> Option<usize> {
        (self.memory.get(&(call, address / 8))?[address as usize % 8] as usize).checked_sub(1)
    }

    /// Turns a number into its bytes in the order of their addresses, and back.
    #[inline]
    pub fn in_order(&self, value: u128, size: u8) -> u128 {
        if self.world.instructions.convention.is_big_endian() {
            value.swap_bytes() >> (128 - 8 * u32::from(size))
        } else {
            value
        }
    }

    /// Memory as `call` leaves it, in the order of its addresses.
    pub fn read(&mut self, call: u32, address: u64, size: u8, reader: u64) -> u128 {
        let mut value = 0;
        let mut done = 0;
        while done < size {
            let at = address + u64::from(done);
            let (bytes, length) = self.read_some(call, at, size - done, reader);
            value |= (bytes & mask(u32::from(length) * 8)) << (done * 8);
            done += length;
        }
        value
    }

    /// The bytes from `address` to the end of their cell, and at most `most` of them.
    fn read_some(&mut self, call: u32, address: u64, most: u8, reader: u64) -> (u128, u8) {
        let number = match self.cell_at(call, address) {
            Some(number) => number,
            None => {
                let word = self.world.instructions.convention.word.max(if most == 8 { 8 } else { 0 });
                let free =
                    (1..most.min(word)).take_while(|next| self.cell_at(call, address + u64::from(*next)).is_none());
                let size = 1 << (free.count() + 1).ilog2();
                let (bytes, present) = self.earlier.read(address, size);
                let bytes = bytes | u128::from_le_bytes([self.fill; 16]) & mask(u32::from(size) * 8) & !present;
                if self.maker.is_none() && present == 0 {
                    return (bytes, size);
                }
                let earlier = (present != 0).then(|| self.in_order(bytes, size));
                self.make(Cell { call, place: Place::Memory { address, size }, value: 0, reader }, earlier)
            }
        };
        let Cell { place: Place::Memory { address: start, size }, value, .. } = self.cells[number] else {
            return (0, 1);
        };
        let bytes = self.in_order(value, size);
        if !std::mem::replace(&mut self.is_read[number], true) {
            self.cells[number].reader = reader;
            self.earlier.write(start, size, bytes);
        }
        let skipped = (address - start) as u8;
        (bytes >> (skipped * 8), (size - skipped).min(most))
    }

    /// Records what the original has written, which a call may leave as it is.
    pub fn remember(&mut self, written: &Bytes) {
        self.earlier.add(written);
    }
}
