//! Follows the control flow of one function.

use std::collections::BTreeSet;

use crate::decode::{Decoder, Flow, Frame, State, Step, Table, Use};
use crate::{Reference, ReferenceKind, Switch};

const MAX_CASES: u64 = 4096;
/// No function is followed further than this.
const MAX_BYTES: u64 = 16 << 20;

/// What lies around a function while it is traced.
pub(crate) trait Surroundings {
    fn never_returns(&self, function: u64) -> bool;
    /// Whether code is known to refer to `address`, which then starts a table of its own.
    fn is_referred_to(&self, address: u64) -> bool;
}

/// Where to trace.
#[derive(Clone, Default)]
pub(crate) struct Extent {
    pub start: u64,
    /// The function's end if `sized`, else the start of the next.
    pub limit: u64,
    pub sized: bool,
    pub thumb: bool,
    /// Places inside that control reaches in ways that cannot be seen.
    pub entries: Vec<u64>,
}

/// A jump that leaves the function.
#[derive(Clone, Copy)]
pub(crate) struct Exit {
    pub from: u64,
    /// Its low bit selects Thumb.
    pub to: u64,
    /// It could be a tail call: it is unconditional, with no frame left on the stack.
    pub is_clean: bool,
}

#[derive(Default)]
pub(crate) struct Body {
    pub end: u64,
    /// Calls and uses of data. A call's destination keeps its Thumb bit.
    pub references: Vec<Reference>,
    pub exits: Vec<Exit>,
    pub tables: Vec<u64>,
    /// Some path returns, or goes where it cannot be followed.
    pub returns: bool,
    pub has_unknown_jump: bool,
    /// Indirect jumps that look nothing like a switch.
    pub likely_tail_calls: Vec<u64>,
    pub is_invalid: bool,
    pub pops: u16,
    /// Instructions other than padding.
    pub count: u32,
    pub fingerprint: u64,
    /// Kept only by [`Tracer::detailed`].
    pub steps: Vec<(u64, Step, Vec<Use>)>,
    /// Kept only by [`Tracer::detailed`].
    pub switches: Vec<Switch>,
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    Code,
    Data,
}

pub(crate) struct Tracer<'a> {
    decoder: Decoder<'a>,
    surroundings: &'a dyn Surroundings,
    extent: &'a Extent,
    bytes: &'a [u8],
    /// For each byte from the start, as far as it has been needed.
    marks: Vec<Mark>,
    pending: Vec<(u64, State)>,
    /// Places that may belong to this function or begin the next: from where, to where, and the state there.
    doubts: Vec<(Option<u64>, u64, State)>,
    shapes: Vec<(u64, u64)>,
    uses: Vec<Use>,
    body: Body,
    keeps_steps: bool,
    is_probe: bool,
}

impl<'a> Tracer<'a> {
    pub fn new(decoder: Decoder<'a>, surroundings: &'a dyn Surroundings, extent: &'a Extent) -> Self {
        let bytes = decoder.memory.from(extent.start);
        let length = extent.limit.saturating_sub(extent.start).min(MAX_BYTES).min(bytes.len() as u64);
        Self {
            decoder,
            surroundings,
            extent,
            bytes: &bytes[..length as usize],
            marks: Vec::new(),
            pending: Vec::new(),
            doubts: Vec::new(),
            shapes: Vec::new(),
            uses: Vec::new(),
            body: Body { end: extent.start, ..Body::default() },
            keeps_steps: false,
            is_probe: false,
        }
    }

    pub fn detailed(self) -> Self {
        Self { keeps_steps: true, ..self }
    }

    pub fn run(mut self) -> Body {
        let state = self.decoder.entry_state(self.extent.start, self.extent.thumb);
        let inner = State { frame: Frame::Built, ..self.decoder.entry_state(0, self.extent.thumb) };
        self.pending.extend(self.extent.entries.iter().map(|entry| (*entry, inner.clone())));
        self.pending.push((self.extent.start, state));
        let mut hole = self.extent.start;
        let mut probes = 0;
        loop {
            while let Some((address, state)) = self.pending.pop() {
                self.follow(address, state, false);
            }
            if let Some(doubt) = self.doubts.iter().enumerate().min_by_key(|(_, doubt)| doubt.1).map(|(place, _)| place)
            {
                let (from, to, state) = self.doubts.swap_remove(doubt);
                probes += 1;
                if to < self.body.end || probes > 16 || !self.is_probe && self.leads_back(to, from.is_none()) {
                    self.pending.push((to, state));
                } else if let Some(from) = from {
                    self.body.exits.push(Exit { from, to: to | u64::from(state.thumb), is_clean: true });
                }
                continue;
            }
            // What is left between the parts is reached by exceptions, or by a jump that could not be followed.
            let end = if self.extent.sized { self.limit() } else { self.body.end };
            while hole < end && self.mark(hole) != Mark::Unseen {
                hole += 1;
            }
            if hole >= end || self.decoder.memory.processor.is_arm() && !self.body.has_unknown_jump {
                break;
            }
            self.follow(hole, inner.clone(), true);
            hole += 1;
        }
        self.shapes.sort_unstable();
        let mix =
            |hash: u64, (_, shape): &(u64, u64)| (hash.rotate_left(23) ^ shape).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.body.fingerprint = self.shapes.iter().fold(1, mix);
        self.body.steps.sort_by_key(|(address, ..)| *address);
        self.body.references.sort_by_key(|reference| reference.from);
        self.body
    }

    fn limit(&self) -> u64 {
        self.extent.start + self.bytes.len() as u64
    }

    fn is_inside(&self, address: u64) -> bool {
        (self.extent.start..self.limit()).contains(&address)
    }

    fn mark(&self, address: u64) -> Mark {
        self.marks.get((address - self.extent.start) as usize).copied().unwrap_or(Mark::Unseen)
    }

    fn set_marks(&mut self, address: u64, length: u64, mark: Mark) {
        let start = (address - self.extent.start) as usize;
        let end = (start + length as usize).min(self.bytes.len());
        if self.marks.len() < end {
            self.marks.resize(end, Mark::Unseen);
        }
        self.marks[start..end].fill(mark);
    }

    fn mark_data(&mut self, address: u64, length: u64) {
        if self.is_inside(address) && self.mark(address) == Mark::Unseen {
            self.set_marks(address, length, Mark::Data);
            // Data far ahead is shared with the functions in between.
            if address <= self.body.end + 64 {
                self.body.end = self.body.end.max((address + length).min(self.limit()));
            }
        }
    }

    /// Whether the code at `address` jumps back into this function, and so is part of it.
    fn leads_back(&self, address: u64, or_to_itself: bool) -> bool {
        let extent = Extent { start: address, limit: self.limit(), thumb: self.extent.thumb, ..Extent::default() };
        let probe = Tracer { is_probe: true, ..Tracer::new(self.decoder, self.surroundings, &extent).detailed() }.run();
        let loops = |(_, step, _): &(u64, Step, Vec<Use>)| matches!(step.flow, Flow::Branch(to) | Flow::Jump(to) if to & !u64::from(extent.thumb) == address);
        let returns_here = |exit: &Exit| {
            exit.to > self.extent.start + 1 && exit.to < address && (!exit.is_clean || exit.to < self.body.end)
        };
        probe.exits.iter().any(returns_here) || or_to_itself && probe.steps.iter().any(loops)
    }

    /// Decodes from `address` until control leaves the straight line. A `guess` may turn out not to be code.
    fn follow(&mut self, mut address: u64, mut state: State, guess: bool) {
        let mut after_call = false;
        let mut padded = false;
        loop {
            if !self.is_inside(address) {
                // Running off the end is a way to return, unless it is after a call, which then never does.
                self.body.returns |= !guess && !after_call;
                return;
            }
            if self.mark(address) != Mark::Unseen {
                return;
            }
            self.uses.clear();
            let before = padded.then(|| state.clone());
            let bytes = &self.bytes[(address - self.extent.start) as usize..];
            let Some(step) = self.decoder.step(address, bytes, &mut state, &mut self.uses) else {
                self.body.is_invalid |= !guess && !after_call;
                self.body.returns |= !guess && !after_call;
                return;
            };
            // Padding after a call aligns either a loop or, if the call never returns, the next function.
            if let Some(state) =
                before.filter(|_| !step.is_padding && address.is_multiple_of(16) && address >= self.body.end)
            {
                return self.doubts.push((None, address, state));
            }
            padded = step.is_padding && after_call && !self.extent.sized;
            let next = address + u64::from(step.length);
            self.set_marks(address, step.length.into(), Mark::Code);
            if !step.is_padding {
                self.body.end = self.body.end.max(next);
                self.record(address, &step);
                after_call = false;
            }
            if self.keeps_steps && !(guess && step.is_padding) {
                self.body.steps.push((address, step, self.uses.clone()));
            }
            let goes_on = match step.flow {
                Flow::Next => true,
                // Linkers turn a call of a missing weak function into one of the next instruction.
                Flow::Call(Some(to)) | Flow::Jump(to)
                    if to & !u64::from(state.thumb) == next
                        && self.is_inside(next)
                        && !self.decoder.memory.processor.is_x86() =>
                {
                    true
                }
                Flow::Call(to) => {
                    self.body.references.extend(to.map(|to| Reference {
                        from: address,
                        to,
                        kind: ReferenceKind::Call,
                    }));
                    after_call = true;
                    !to.is_some_and(|to| self.surroundings.never_returns(self.decoder.memory.processor.split(to).0))
                }
                Flow::Branch(to) | Flow::Jump(to) => {
                    let is_jump = matches!(step.flow, Flow::Jump(_));
                    self.jump(address, to, is_jump && !step.conditional, &state);
                    !is_jump
                }
                Flow::Switch(table) if self.switch(address, table, &state) => false,
                Flow::Switch(_) | Flow::IndirectJump => {
                    self.body.has_unknown_jump |= state.frame != Frame::Released;
                    if state.frame == Frame::Released || state.frame == Frame::NotYet && state.bound.is_none() {
                        self.body.likely_tail_calls.push(address);
                    }
                    self.body.returns = true;
                    false
                }
                Flow::Return => {
                    (self.body.returns, self.body.pops) = (true, step.pops);
                    false
                }
                Flow::Stop => false,
            };
            if !goes_on && !step.conditional {
                return;
            }
            address = next;
        }
    }

    fn record(&mut self, from: u64, step: &Step) {
        self.body.count += 1;
        let mut shape = step.shape;
        for place in 0..self.uses.len() {
            let Use::Memory { to, kind, size, is_float } = self.uses[place] else { continue };
            self.body.references.push(Reference { from, to, kind });
            if kind == ReferenceKind::Read {
                self.mark_data(to, size.into());
            }
            if is_float && size <= 8 {
                shape ^= self.decoder.memory.constant(to, size).unwrap_or(0).rotate_left(7);
            }
        }
        self.shapes.push((from, shape));
    }

    fn jump(&mut self, from: u64, pointer: u64, unconditional: bool, state: &State) {
        let processor = self.decoder.memory.processor;
        let (to, thumb) = processor.split(pointer);
        let is_clean = unconditional && state.frame != Frame::Built;
        if !self.is_inside(to) {
            return self.body.exits.push(Exit { from, to: pointer, is_clean });
        }
        if self.mark(to) != Mark::Unseen {
            return;
        }
        let aligned = to.is_multiple_of(if processor.is_x86() { 16 } else { 4 });
        let state = State { thumb, ..state.clone() };
        if !self.extent.sized
            && is_clean
            && to >= self.body.end
            && (aligned || state.frame == Frame::Released)
            && self.doubts.len() < 64
        {
            self.doubts.push((Some(from), to, state));
        } else {
            self.pending.push((to, state));
        }
    }

    /// Follows a table's cases. False if it has none.
    fn switch(&mut self, from: u64, table: Table, state: &State) -> bool {
        let memory = self.decoder.memory;
        let stride = if table.width == 0 { 4 } else { u64::from(table.width) };
        let bound = state.bound.filter(|bound| *bound < MAX_CASES);
        let mut cases = BTreeSet::new();
        let mut targets = Vec::new();
        let mut entries = table.address..table.address;
        for place in 0..MAX_CASES {
            let slot = table.address.wrapping_add(place * stride);
            // The last comparison may have been of something else, so a table of offsets is read on past it.
            let is_bounded = bound.is_some_and(|bound| place <= bound);
            if bound.is_some() && !is_bounded && (table.width < 4 || self.is_inside(slot)) {
                break;
            }
            let entry = match table.width {
                0 => Some(slot),
                width if table.signed => memory.signed(slot, width).map(i64::cast_unsigned),
                width => memory.number(slot, width),
            };
            let Some(entry) = entry.filter(|_| slot == table.address || !self.surroundings.is_referred_to(slot)) else {
                break;
            };
            let to = table.base.wrapping_add(entry.wrapping_shl(table.shift.into()));
            let (to, _) = memory.processor.split(if memory.processor.word() == 4 { to & 0xffff_ffff } else { to });
            // A table among the code ends where its first case begins.
            let in_code = self.is_inside(slot) && table.width > 0;
            if in_code && (self.mark(slot) == Mark::Code || cases.range(table.address..=slot).next().is_some()) {
                break;
            }
            if self.is_inside(to) && to > self.extent.start {
                cases.insert(to);
            } else if !is_bounded || !memory.is_code(to) {
                break;
            }
            targets.push(to);
            entries.end = slot.wrapping_add(stride);
            if in_code {
                self.mark_data(slot, stride);
            }
        }
        self.body.references.push(Reference { from, to: table.address, kind: ReferenceKind::Read });
        self.body.tables.push(table.address);
        if self.keeps_steps && !cases.is_empty() {
            self.body.switches.push(Switch { site: from, entries, targets });
        }
        self.pending.extend(cases.iter().map(|to| (*to, state.clone())));
        !cases.is_empty()
    }
}
