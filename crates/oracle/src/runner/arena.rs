//! Lays a case out in memory, calls the function on it and writes down the outcome.

use std::io;

use super::call::{self, Ended, Registers};
use super::memory::{self, PAGE};
use crate::function::case::{ALIGNMENT, NULL};
use crate::function::signature::{Kind, MAX_BUFFER_BYTES, Signature};
use crate::function::wire::{Argument, Outcomes, Status};

/// Fixed, so that both sides see the same pointers.
const FIRST: u64 = 0x2000_0000_0000;
const SPACING: u64 = 1 << 36;
const REGION: u64 = MAX_BUFFER_BYTES as u64 + PAGE;
/// On both sides of each buffer. Unmapped memory follows within two more such lengths.
const FENCE: &[u8; 64] = b"\xa5\xc3\x96\xe1\xb4\x87\xd2\xf9\xa6\xc5\x9a\xe3\xb8\x8b\xd4\xf3\
                           \xa9\xc6\x9c\xe5\xb1\x8d\xd8\xf5\xaa\xc9\x93\xe6\xb2\x8e\xd1\xf6\
                           \xac\xca\x95\xe9\xb7\x8f\xdb\xfa\xa3\xcc\x99\xea\xbb\x83\xdd\xfc\
                           \xad\xcd\x9b\xec\xbd\x85\xde\xf1\xae\xce\x9d\xee\xbe\x89\xd7\xf2";

pub(super) struct Arena {
    pub signature: Signature,
    /// What goes in the argument registers that the signature leaves unused.
    pub spare: u64,
    stacked: Vec<u64>,
}

/// Where a buffer starts, and its length with a string's terminator.
fn place(index: usize, kind: Kind, (offset, bytes): Argument<'_>) -> (u64, usize) {
    let length = bytes.len() + usize::from(matches!(kind, Kind::Text { .. }));
    let end = FIRST + index as u64 * SPACING + REGION - FENCE.len() as u64;
    ((end - length as u64 - offset) / ALIGNMENT * ALIGNMENT + offset, length)
}

/// The fence before a buffer, the buffer and the fence after.
fn fenced((start, length): (u64, usize)) -> [&'static mut [u8]; 3] {
    // SAFETY: `place` keeps all three inside the parameter's region, and they do not overlap.
    unsafe {
        let fence = FENCE.len();
        [
            memory::bytes(start - fence as u64, fence),
            memory::bytes(start, length),
            memory::bytes(start + length as u64, fence),
        ]
    }
}

impl Arena {
    pub(super) fn new(signature: Signature) -> io::Result<Self> {
        for (index, _) in signature.params.iter().enumerate().filter(|(_, param)| param.kind.is_pointer()) {
            memory::map(FIRST + index as u64 * SPACING, REGION, false)?;
        }
        Ok(Self { signature, spare: 0, stacked: Vec::new() })
    }

    /// Calls `function` and gives how it ended, with the registers it left.
    pub(super) fn call(&mut self, function: u64, arguments: &[Argument<'_>]) -> (Ended, Registers) {
        let (mut registers, mut ints, mut floats) =
            (Registers { ints: [self.spare; 6], floats: [self.spare; 8], rax: 0, xmm0: 0 }, 0, 0);
        self.stacked.clear();
        for (index, (param, &(bits, bytes))) in self.signature.params.iter().zip(arguments).enumerate() {
            let word = match param.kind {
                Kind::Value(_) => bits,
                _ if bits == NULL => 0,
                kind => {
                    let place = place(index, kind, (bits, bytes));
                    let [before, buffer, after] = fenced(place);
                    before.copy_from_slice(FENCE);
                    buffer[..bytes.len()].copy_from_slice(bytes);
                    buffer[bytes.len()..].fill(0);
                    after.copy_from_slice(FENCE);
                    // Inputs that are alike in every way are one object, which a function may well test for.
                    let alike = |earlier: &usize| {
                        let theirs = self.signature.params[*earlier].kind;
                        let shareable = |kind: Kind| kind.is_pointer() && !kind.is_writable();
                        shareable(kind)
                            && shareable(theirs)
                            && arguments[*earlier] == (bits, bytes)
                            && self::place(*earlier, theirs, (bits, bytes)).1 == place.1
                    };
                    (0..index).find(alike).map_or(place.0, |earlier| self::place(earlier, kind, (bits, bytes)).0)
                }
            };
            let (bank, used) = match param.kind {
                Kind::Value(scalar) if scalar.is_float() => (&mut registers.floats[..], &mut floats),
                _ => (&mut registers.ints[..], &mut ints),
            };
            match bank.get_mut(*used) {
                Some(register) => *register = word,
                None => self.stacked.push(word),
            }
            *used += 1;
        }
        (call::call(function, &mut registers, &self.stacked), registers)
    }

    /// Adds the outcome of the call just made.
    pub(super) fn record(
        &self,
        (ended, registers): (Ended, Registers),
        arguments: &[Argument<'_>],
        into: &mut Outcomes,
    ) {
        match ended {
            Ended::Returned => {}
            Ended::Signal(signal) => return into.push(Status::Crashed, signal as u64, |_| {}),
            Ended::Hung => return into.push(Status::Hung, 0, |_| {}),
        }
        let buffers = || {
            let all = self.signature.params.iter().zip(arguments).enumerate();
            all.filter(|(_, (param, argument))| param.kind.is_pointer() && argument.0 != NULL).map(
                |(index, (param, argument))| {
                    (index, param.kind, argument.1, fenced(place(index, param.kind, *argument)))
                },
            )
        };
        for (index, kind, given, [before, buffer, after]) in buffers() {
            if before != FENCE || after != FENCE {
                return into.push(Status::Overran, index as u64, |_| {});
            }
            if !kind.is_writable()
                && (!buffer.starts_with(given) || buffer.get(given.len()).is_some_and(|end| *end != 0))
            {
                return into.push(Status::WroteInput, index as u64, |_| {});
            }
        }
        let result = self.signature.result;
        let result = result.map_or(0, |it| it.comparable(if it.is_float() { registers.xmm0 } else { registers.rax }));
        into.push(Status::Returned, result, |out| {
            for (_, kind, _, [_, buffer, _]) in buffers().filter(|(_, kind, ..)| kind.is_writable()) {
                let element = kind.scalar();
                if element.is_float() {
                    let each = buffer.chunks_exact_mut(element.size());
                    each.for_each(|bytes| element.store(element.comparable(element.load(bytes)), bytes));
                }
                out.extend_from_slice(buffer);
            }
        });
    }
}
