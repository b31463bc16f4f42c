//! Where made-up objects, heap blocks, thread-local variables and the stack lie, around the two programs.

use std::ops::Range;

/// How many of each there can be in one run.
pub const OBJECTS: u64 = 768;
pub const BLOCKS: u64 = 128;
const THREAD: u64 = OBJECTS + BLOCKS + 4;
const STACK: u64 = 1024;
/// So many strides on each side of the stack belong to nothing else.
const STACK_GUARD: u64 = 32;
/// A frame may reach this far below the first stack pointer, and arguments this far above.
pub const STACK_DEPTH: u64 = 4 << 20;
pub const STACK_ARGUMENTS: u64 = 1024;
const NULL_PAGES: u64 = 0x1_0000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Area {
    /// By its number. Heap blocks follow the objects.
    Object(u64),
    Thread,
    Frame,
    /// The caller's frame, where arguments are.
    Arguments,
    /// Near the stack or near zero, where no right program goes.
    Forbidden,
    Elsewhere,
}

#[derive(Clone, Copy)]
pub struct Layout {
    start: u64,
    /// As a power of two. An index has to be very large to get from one object into the next.
    stride: u32,
    /// The greatest address.
    pub top: u64,
    pushed: u64,
}

impl Layout {
    /// `pushed` is what a call takes off the stack pointer.
    pub fn new(word: u8, image_start: u64, pushed: u64) -> Self {
        match word {
            8 => Self { start: 1 << 44, stride: 36, top: u64::MAX, pushed },
            _ if image_start >= 0x7800_0000 => Self { start: 0x1000_0000, stride: 20, top: u32::MAX.into(), pushed },
            _ => Self { start: 0x8000_0000, stride: 20, top: u32::MAX.into(), pushed },
        }
    }

    /// Objects differ in their low 32 bits too, so that a pointer that is cut short does not pass for another.
    pub fn object(&self, number: u64) -> u64 {
        let low = if self.stride > 32 { (number + 1) << 16 } else { 0 };
        self.start + (number << self.stride) + (1 << (self.stride - 1)) + low
    }

    pub fn object_range(&self, number: u64) -> Range<u64> {
        self.start + (number << self.stride)..self.start + ((number + 1) << self.stride)
    }

    pub fn thread_pointer(&self) -> u64 {
        self.object(THREAD)
    }

    pub fn errno(&self) -> u64 {
        self.thread_pointer() + 0x4_0000
    }

    /// A place for each of the C library's own variables that it gives a pointer to.
    pub fn library_variable(&self, number: u64) -> u64 {
        self.errno() + 64 * (number + 1)
    }

    /// The stack pointer when the function starts.
    pub fn stack(&self) -> u64 {
        self.object(STACK) - self.pushed
    }

    /// Where the function returns to.
    pub fn caller(&self) -> u64 {
        self.object(THREAD + 2)
    }

    #[inline]
    pub fn area(&self, address: u64) -> Area {
        let number = address.wrapping_sub(self.start) >> self.stride;
        if number < OBJECTS + BLOCKS {
            return Area::Object(number);
        }
        let above = address.wrapping_sub(self.stack());
        match number {
            THREAD => Area::Thread,
            _ if above.wrapping_neg() <= STACK_DEPTH || above < self.pushed => Area::Frame,
            _ if above < STACK_ARGUMENTS => Area::Arguments,
            _ if number.abs_diff(STACK) <= STACK_GUARD => Area::Forbidden,
            _ if address < NULL_PAGES || address > self.top - NULL_PAGES => Area::Forbidden,
            _ => Area::Elsewhere,
        }
    }

    pub fn is_near_stack(&self, address: u64) -> bool {
        (address.wrapping_sub(self.start) >> self.stride).abs_diff(STACK) <= STACK_GUARD
    }

    pub fn is_frame(&self, value: u128) -> bool {
        u64::try_from(value).is_ok_and(|address| self.area(address) == Area::Frame)
    }

    pub fn object_of(&self, value: u128) -> Option<u64> {
        match self.area(u64::try_from(value).ok()?) {
            Area::Object(number) => Some(number),
            _ => None,
        }
    }
}
