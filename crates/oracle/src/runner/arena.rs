//! Lays a case out in memory, calls the function on it and writes down the outcome.

use std::io;

use super::call::{self, Ended, Registers};
use super::memory::{self, PAGE};
use crate::function::case::{ALIGNMENT, NULL};
use crate::function::signature::{Kind, MAX_BUFFER_BYTES, Signature};
use crate::function::wire::{Argument, Edge, Manner, Outcomes, Status};

/// Fixed, so that both sides see the same pointers.
const FIRST: u64 = 0x2000_0000_0000;
const SPACING: u64 = 1 << 36;
const REGION: u64 = MAX_BUFFER_BYTES as u64 + PAGE;
/// On both sides of each buffer. Unmapped memory follows within two more such lengths.
const FENCE: &[u8; 64] = b"\xa5\xc3\x96\xe1\xb4\x87\xd2\xf9\xa6\xc5\x9a\xe3\xb8\x8b\xd4\xf3\
                           \xa9\xc6\x9c\xe5\xb1\x8d\xd8\xf5\xaa\xc9\x93\xe6\xb2\x8e\xd1\xf6\
                           \xac\xca\x95\xe9\xb7\x8f\xdb\xfa\xa3\xcc\x99\xea\xbb\x83\xdd\xfc\
                           \xad\xcd\x9b\xec\xbd\x85\xde\xf1\xae\xce\x9d\xee\xbe\x89\xd7\xf2";

/// Arguments on the stack, past the declared ones, that get the spare value.
const SPARE_WORDS: usize = 8;

pub(super) struct Arena {
    pub signature: Signature,
    /// What goes in the argument registers, and on the stack, where the signature puts nothing.
    pub spare: u64,
    pub manner: Manner,
    stacked: Vec<u64>,
}

/// Where a buffer lies.
#[derive(Clone, Copy)]
struct Place {
    start: u64,
    /// With a string's terminator.
    length: usize,
    /// The lengths of the fences before and after it. There is none against unmapped memory or another buffer.
    fences: [usize; 2],
}

impl Place {
    /// The fence before the buffer, the buffer and the fence after.
    fn fenced(self) -> [&'static mut [u8]; 3] {
        let [before, after] = self.fences;
        // SAFETY: `Arena::place` keeps all three inside a parameter's region, and they do not overlap.
        unsafe {
            [
                memory::bytes(self.start - before as u64, before),
                memory::bytes(self.start, self.length),
                memory::bytes(self.start + self.length as u64, after),
            ]
        }
    }
}

impl Arena {
    pub(super) fn new(signature: Signature) -> io::Result<Self> {
        for (index, _) in signature.params.iter().enumerate().filter(|(_, param)| param.kind.is_pointer()) {
            memory::map(FIRST + index as u64 * SPACING, REGION, false)?;
        }
        Ok(Self { signature, spare: 0, manner: Manner::Usual, stacked: Vec::new() })
    }

    #[inline]
    fn place(&self, index: usize, (offset, bytes): Argument<'_>) -> Place {
        let length = bytes.len() + usize::from(matches!(self.signature.params[index].kind, Kind::Text { .. }));
        let region = |index: usize| FIRST + index as u64 * SPACING;
        let fence = FENCE.len();
        let (start, fences) = match self.manner {
            Manner::Strict(Edge::Start) => (region(index), [0, fence]),
            Manner::Strict(Edge::End) => (region(index) + REGION - length as u64, [fence, 0]),
            Manner::Overlap { written, .. } if index == written => (region(written) + ALIGNMENT, [0, 0]),
            Manner::Overlap { written, other, shift } if index == other => {
                ((region(written) + ALIGNMENT).wrapping_add_signed(shift), [0, 0])
            }
            _ => {
                let end = region(index) + REGION - fence as u64;
                ((end - length as u64 - offset) / ALIGNMENT * ALIGNMENT + offset, [fence, fence])
            }
        };
        Place { start, length, fences }
    }

    /// Calls `function` and gives how it ended, with the registers it left.
    pub(super) fn call(&mut self, function: u64, arguments: &[Argument<'_>]) -> (Ended, Registers) {
        let mut registers = Registers::filled_with(self.spare);
        let mut ints = 0;
        let mut floats = 0;
        self.stacked.clear();
        for (index, (param, &(bits, bytes))) in self.signature.params.iter().zip(arguments).enumerate() {
            let word = match param.kind {
                Kind::Value(_) => bits,
                _ if bits == NULL => 0,
                kind => {
                    let place = self.place(index, (bits, bytes));
                    let [before, buffer, after] = place.fenced();
                    before.copy_from_slice(&FENCE[..before.len()]);
                    buffer[..bytes.len()].copy_from_slice(bytes);
                    buffer[bytes.len()..].fill(0);
                    after.copy_from_slice(&FENCE[..after.len()]);
                    // Inputs that are alike in every way are one object, which a function may well test for.
                    let alike = |earlier: &usize| {
                        let theirs = self.signature.params[*earlier].kind;
                        let shareable = |kind: Kind| kind.is_pointer() && !kind.is_writable();
                        shareable(kind)
                            && shareable(theirs)
                            && arguments[*earlier] == (bits, bytes)
                            && self.place(*earlier, (bits, bytes)).length == place.length
                            && !matches!(self.manner, Manner::Overlap { .. })
                    };
                    (0..index).find(alike).map_or(place.start, |earlier| self.place(earlier, (bits, bytes)).start)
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
        self.stacked.extend([self.spare; SPARE_WORDS]);
        (call::call(function, &mut registers, &self.stacked), registers)
    }

    /// Adds the outcome of the call just made, with the `remarks` that were made on it.
    pub(super) fn record(
        &self,
        (ended, registers): (Ended, Registers),
        arguments: &[Argument<'_>],
        remarks: &str,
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
                |(index, (param, argument))| (index, param.kind, argument.1, self.place(index, *argument).fenced()),
            )
        };
        for (index, kind, given, [before, buffer, after]) in buffers() {
            if !FENCE.starts_with(before) || !FENCE.starts_with(after) {
                return into.push(Status::Overran, index as u64, |_| {});
            }
            let is_shared = matches!(self.manner, Manner::Overlap { other, .. } if other == index);
            if !kind.is_writable()
                && !is_shared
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
            if registers.changed_floating_point() {
                out.extend_from_slice(super::remarks::FLOATING_POINT.as_bytes());
            }
            out.extend_from_slice(remarks.as_bytes());
        });
    }
}
