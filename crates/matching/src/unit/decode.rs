//! Decodes each function of a unit, to learn how its sites are used and to find the ones that the assembler
//! has already filled: a call within one section has no relocation, and must be followed all the same.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use native::{Processor, sign_extend, x86_decoder};

use super::{Access, Body, Form, Piece, Section, Site, Symbol, Target, Via, adr_distance, number};

pub(crate) const AARCH64_NOP: u64 = 0xd503_201f;

fn does_nothing(processor: Processor, instruction: &Instruction) -> bool {
    let same = |register| instruction.op0_register() == register && processor == Processor::X86;
    match instruction.mnemonic() {
        Mnemonic::Nop => true,
        Mnemonic::Lea => {
            same(instruction.memory_base())
                && instruction.memory_index() == Register::None
                && instruction.memory_displacement64() == 0
        }
        Mnemonic::Mov | Mnemonic::Xchg => {
            instruction.op1_kind() == OpKind::Register && same(instruction.op1_register())
        }
        _ => false,
    }
}

/// How many of the first bytes are instructions that do nothing. With `traps`, those that stop the program too.
pub(crate) fn padding_length(processor: Processor, bytes: &[u8], traps: bool) -> usize {
    if processor == Processor::Aarch64 {
        let is_filler = |word: u64| word == AARCH64_NOP || (traps && [0, 0xd4d4_d4d4, 0xcccc_cccc].contains(&word));
        return 4 * bytes.chunks_exact(4).take_while(|word| is_filler(number(word))).count();
    }
    let mut decoder = x86_decoder(processor, 0, bytes);
    let mut length = 0;
    while decoder.can_decode() {
        let instruction = decoder.decode();
        let rest = &bytes[decoder.position()..];
        // GNU as jumps over long padding.
        let leap = instruction.is_jmp_short_or_near().then(|| instruction.near_branch_target() as usize);
        let skipped = leap.and_then(|to| rest.get(..to.checked_sub(decoder.position())?));
        let leaps = skipped.is_some_and(|skipped| {
            (1..=128).contains(&skipped.len()) && padding_length(processor, skipped, false) == skipped.len()
        });
        if !(does_nothing(processor, &instruction) || leaps || (traps && instruction.mnemonic() == Mnemonic::Int3)) {
            break;
        }
        length = decoder.position();
    }
    length
}

/// The length of the instructions before the first jump, if there is one.
fn before_jump(processor: Processor, bytes: &[u8]) -> Option<u64> {
    x86_decoder(processor, 0, bytes).into_iter().find(Instruction::is_jmp_short_or_near).map(|jump| jump.ip())
}

pub(super) struct Sweep<'a> {
    pub processor: Processor,
    pub symbols: &'a [Symbol],
    pub section: &'a mut Section,
    /// The sites that had no relocation.
    pub found: Vec<Site>,
    /// The furthest place that a branch leads to, up to the end of its own function.
    pub last_target: Option<u64>,
}

impl Sweep<'_> {
    /// Also takes any padding off the end of a function whose size is not known.
    pub(super) fn function(&mut self, piece: &mut Piece) -> Body {
        let mut body = Body { code_end: piece.end, ..Body::default() };
        let worked_until = if self.processor == Processor::Aarch64 {
            self.aarch64(piece, &mut body)
        } else {
            self.x86(piece, &mut body)
        };
        // A path that the source calls unreachable may be a branch to the place after the last instruction.
        body.runs_on |= self.last_target.take().is_some_and(|target| target >= worked_until);
        if !piece.sized && body.code_end == piece.end {
            (piece.end, body.code_end) = (worked_until, worked_until);
        } else if !piece.sized {
            let last_site = self.section.sites[self.section.sites_in(piece.range())].last().map_or(0, Site::end);
            let is_padding = |from: &u64| {
                let rest = self.section.stored(*from..piece.end);
                padding_length(self.processor, rest, true) == rest.len()
            };
            let earliest = piece.end.saturating_sub(15).max(last_site).max(body.code_end + 1);
            piece.end = (earliest..piece.end).find(is_padding).unwrap_or(piece.end);
        }
        piece.firm = piece.end;
        body
    }

    /// Notes a filled field, unless it leads to the function's own code.
    fn filled(&mut self, piece: &Piece, to: u64, site: Site) {
        let is_next_function =
            || to == piece.end && self.section.labels.iter().any(|(at, it)| *at == to && self.symbols[*it].function);
        if site.access == Access::Branch && (piece.start..=piece.end).contains(&to) && !is_next_function() {
            self.last_target = self.last_target.max(Some(to));
        }
        if !piece.range().contains(&to) && to < self.section.size {
            self.found.push(Site { target: Target::Section(piece.section), addend: to.cast_signed(), ..site });
        }
    }

    /// The offset in this section that `site` means.
    fn within(&self, piece: &Piece, site: &Site) -> Option<u64> {
        let (section, offset) = match site.target {
            Target::Section(section) => (section, 0),
            Target::Symbol(symbol) => self.symbols[symbol].place?,
        };
        (section == piece.section).then(|| offset.wrapping_add_signed(site.addend))
    }

    /// Gives the end of the last instruction that is not padding.
    fn x86(&mut self, piece: &Piece, body: &mut Body) -> u64 {
        let bytes = self.section.stored(piece.range()).to_vec();
        let mut decoder = x86_decoder(self.processor, piece.start, &bytes);
        let mut worked_until = piece.start;
        let mut furthest_branch = piece.start;
        while decoder.can_decode() && decoder.ip() < body.code_end {
            let at = decoder.ip();
            let rest = &bytes[decoder.position()..(body.code_end - piece.start) as usize];
            let mut idle = padding_length(self.processor, rest, false) as u64;
            if at + idle == piece.end {
                idle = before_jump(self.processor, rest).filter(|length| *length > 0).unwrap_or(idle);
            }
            // A tail call to the next function looks like a jump over the padding before it.
            let is_reached = at == piece.start || body.runs_on || furthest_branch >= at;
            let leaves = is_reached && at + idle == piece.end && matches!(rest, [0xeb | 0xe9, ..]);
            if idle > 0 && !leaves && self.section.sites_in(at..at + idle).is_empty() {
                body.paddings.push(at..at + idle);
                decoder.set_position(decoder.position() + idle as usize).ok();
                decoder.set_ip(at + idle);
                continue;
            }
            let instruction = decoder.decode();
            let next = decoder.ip();
            let fields = decoder.get_constant_offsets(&instruction);
            if instruction.mnemonic() != Mnemonic::Int3 {
                worked_until = next;
                let stops = [FlowControl::Return, FlowControl::UnconditionalBranch, FlowControl::IndirectBranch];
                body.runs_on = !stops.contains(&instruction.flow_control()) && instruction.mnemonic() != Mnemonic::Ud2;
            }
            let is_branch = matches!(instruction.op0_kind(), OpKind::NearBranch32 | OpKind::NearBranch64);
            let reads = instruction.memory_size().size() as u64;
            let memory = |form: Form| {
                let is_fixed =
                    matches!(instruction.memory_base(), Register::None | Register::RIP) || form == Form::FromGot;
                let is_exact = is_fixed && instruction.memory_index() == Register::None && reads > 0;
                if is_exact { Access::Exact(reads) } else { Access::Open }
            };
            let displacement = fields.has_displacement().then(|| at + fields.displacement_offset() as u64);
            let sites = self.section.sites_in(at..next);
            let mut table = None;
            let is_filled = |field: u64| self.section.sites[sites.clone()].iter().all(|site| site.offset != field);
            let relative = match displacement {
                _ if is_branch => {
                    let width = if instruction.len() < 5 { 1 } else { 4 };
                    Some((next - width, width as u8, instruction.near_branch_target(), Access::Branch))
                }
                Some(field) if instruction.is_ip_rel_memory_operand() => {
                    Some((field, 4, instruction.ip_rel_memory_address(), memory(Form::Relative)))
                }
                _ => None,
            };
            if let Some((offset, width, to, access)) = relative.filter(|(field, ..)| is_filled(*field)) {
                let origin = (next - offset).cast_signed();
                self.filled(piece, to, Site { offset, width, origin, access, ..bare(at, Form::Relative) });
                if is_branch && piece.range().contains(&to) {
                    furthest_branch = furthest_branch.max(to);
                }
                // A table of distances from itself back into the code.
                let first = sign_extend(number(self.section.stored(to..to.saturating_add(4))), 32);
                let leads_back = first < 0 && piece.range().contains(&to.wrapping_add_signed(first));
                table = (!is_branch && (reads > 0 || leads_back)).then_some(to);
            }
            for index in sites {
                let site = &mut self.section.sites[index];
                site.instruction = at;
                if site.form == Form::Relative {
                    site.origin = (next - site.offset).cast_signed();
                    site.addend += site.origin;
                }
                // Without a register to hold the table's address, the field is the slot's own address.
                let is_displacement = displacement == Some(site.offset);
                if site.form == Form::FromGot
                    && site.via == Via::Slot
                    && is_displacement
                    && instruction.memory_base() == Register::None
                {
                    site.form = Form::Absolute;
                }
                site.access = match () {
                    _ if is_branch => Access::Branch,
                    _ if is_displacement && site.via == Via::Direct => memory(site.form),
                    _ => Access::Open,
                };
                let site = *site;
                table = table.or(self.within(piece, &site).filter(|_| is_displacement && reads > 0));
            }
            if let Some(table) = table.filter(|table| (next..body.code_end).contains(table)) {
                body.code_end = table;
            }
            // What was taken for tables has code after it. Decoding data as code hides nothing; the reverse would.
            if next >= body.code_end && furthest_branch >= body.code_end {
                body.code_end = piece.end;
            }
        }
        worked_until
    }

    fn aarch64(&mut self, piece: &Piece, body: &mut Body) -> u64 {
        let mut worked_until = piece.start;
        for at in piece.range().step_by(4) {
            let word = number(self.section.stored(at..at + 4));
            if word == AARCH64_NOP {
                continue;
            }
            worked_until = (at + 4).min(piece.end);
            let is_jump = word >> 26 == 5 || (word >> 25 == 0x6b && word >> 21 & 7 != 1);
            body.runs_on = !is_jump && word & 0xffe0_001f != 0xd420_0000;
            let words = |low: u8, bits: u8| (Form::Words { low, bits }, sign_extend(word >> low, bits.into()) * 4);
            let (relative, access) = match word {
                _ if word & 0x7c00_0000 == 0x1400_0000 => (Some(words(0, 26)), Access::Branch),
                _ if word >> 24 == 0x54 || word & 0x7e00_0000 == 0x3400_0000 => (Some(words(5, 19)), Access::Branch),
                _ if word & 0x7e00_0000 == 0x3600_0000 => (Some(words(5, 14)), Access::Branch),
                _ if word & 0x3b00_0000 == 0x1800_0000 => (Some(words(5, 19)), Access::Open),
                _ if word & 0x9f00_0000 == 0x1000_0000 => (Some((Form::Adr, adr_distance(word))), Access::Open),
                _ => (None, Access::Open),
            };
            let sites = self.section.sites_in(at..at + 4);
            if let Some((form, distance)) = relative.filter(|_| sites.is_empty()) {
                self.filled(piece, at.wrapping_add_signed(distance), Site { access, ..bare(at, form) });
            }
            for site in &mut self.section.sites[sites] {
                let is_load_or_store = word & 0x3b00_0000 == 0x3900_0000 && site.via == Via::Direct;
                site.access = match site.form {
                    Form::Low { shift } if is_load_or_store => Access::Exact(1 << shift),
                    _ => access,
                };
            }
        }
        worked_until
    }
}

fn bare(offset: u64, form: Form) -> Site {
    let via = Via::Direct;
    let target = Target::Section(0);
    let access = Access::Open;
    Site { offset, width: 4, form, via, target, addend: 0, origin: 0, access, instruction: offset, relaxable: false }
}
