//! What a run tells whoever follows it. Each method does nothing unless a watcher wants it.

use super::state::State;
use crate::code::body::Body;
use crate::code::op::{Operand, Slot};

/// An op, as one side runs it.
#[derive(Clone, Copy)]
pub struct At<'a> {
    pub side: usize,
    pub body: &'a Body,
    pub index: usize,
}

/// A load or a store.
pub struct Access {
    pub side: usize,
    /// Where its address came from.
    pub pointer: Operand,
    pub address: u64,
    pub size: u8,
    pub value: u128,
    /// The call whose cells hold these bytes, if the side has not written them, and their address in that call's cells.
    pub source: Option<(u32, u64)>,
}

/// Where a side holds a value that is compared.
#[derive(Clone, Copy)]
pub enum Held {
    Register(Slot),
    Memory { address: u64, size: u8 },
}

#[allow(unused_variables)]
pub trait Watcher {
    fn computed(&mut self, at: At<'_>, a: u128, b: u128, out: u128) {}
    /// For a branch, 1 if its condition holds. For a jump through a table, the number of the case.
    fn went(&mut self, at: At<'_>, way: usize, value: u128) {}
    /// Before any op that neither computes nor chooses a way.
    fn reached(&mut self, at: At<'_>) {}
    fn loaded(&mut self, access: &Access, out: Slot, state: &State<'_>) {}
    fn stored(&mut self, access: &Access, value: Operand) {}
    /// A register got the value of a cell, or with `None` one that cannot be followed.
    fn given(&mut self, side: usize, register: Slot, cell: Option<usize>, state: &State<'_>) {}
    /// The library found that the bytes at `address` are not `wanted`.
    fn missed(&mut self, call: u32, address: u64, wanted: &[u8]) {}
    /// Both sides hold `value`.
    fn agreed(&mut self, held: [Held; 2], value: u128, state: &State<'_>) {}
    /// A call changed memory.
    fn renewed(&mut self) {}
}

pub struct Nobody;

impl Watcher for Nobody {}
