//! One comparison: from a function, through everything that it refers to.
//!
//! Nothing is blanked out. Each field that holds an address is read in the original, and what lies there is
//! compared with what the rebuild means. What cannot be compared is unsettled.

mod code;
mod data;
mod extent;
mod fields;
mod layout;
mod reference;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::ops::Range;

use native::Address;

use crate::frames::Handlers;
use crate::names;
use crate::original::Original;
use crate::pins::Pins;
use crate::plant::Fault;
use crate::report::{Binding, Kind, Unsettled, Verdict};
use crate::unit::{Access, Content, Piece, Symbol, Unit};

/// What a comparison is made on.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub unit: &'a Unit,
    pub handlers: &'a Handlers,
    /// The unit's sources.
    pub files: &'a [String],
    pub original: &'a Original,
    pub pins: &'a Pins,
}

/// How the comparison came to something.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Origin {
    /// The last function on the way, and its address in the original.
    pub function: Option<(Piece, u64)>,
    /// The offset in that function of the instruction.
    pub instruction: u64,
    /// The data that holds the pointer, and the pointer's offset in it.
    pub holder: Option<(Piece, u64)>,
}

#[derive(Debug)]
pub(crate) enum Cause {
    /// The instruction itself.
    Code,
    /// The piece is not like the original's bytes at `base`, first at `offset`.
    Data {
        piece: Piece,
        base: u64,
        offset: u64,
    },
    /// Each side's description of what is referred to.
    Operand(String, String),
    Said(String),
    /// The rebuild is refused, for this reason.
    Refused(String),
}

#[derive(Debug)]
pub(crate) struct Mismatch {
    pub cause: Cause,
    pub origin: Origin,
}

type Step<T = ()> = Result<T, Box<Mismatch>>;

impl Origin {
    fn fails<T>(self, cause: Cause) -> Step<T> {
        Err(Box::new(Mismatch { cause, origin: self }))
    }

    fn says<T>(self, what: String) -> Step<T> {
        self.fails(Cause::Said(what))
    }

    pub(crate) fn address(&self) -> Option<u64> {
        self.function.map(|(_, base)| base.wrapping_add(self.instruction))
    }
}

/// A piece of the rebuild to compare with the original's bytes at `base`.
#[derive(Clone, Copy)]
struct Job {
    piece: Piece,
    base: u64,
    access: Access,
    origin: Origin,
    /// A name says that this is the place.
    named: bool,
    /// Its size in the original, if a name says that too.
    size: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Findings {
    pub mismatch: Option<Box<Mismatch>>,
    pub unsettled: Vec<Unsettled>,
    pub followed: BTreeMap<Kind, usize>,
    /// For each kind, a fault that this comparison ought to notice.
    pub faults: BTreeMap<Kind, Fault>,
    pub consulted: BTreeSet<String>,
    pub bindings: BTreeSet<Binding>,
    /// The functions that were compared, with their addresses in the original.
    pub functions: Vec<(Piece, u64)>,
    /// The functions that the unit defines and a name settled.
    pub trusted: Vec<(Piece, u64)>,
    /// The tables and variables whose size nothing states.
    pub unbounded: BTreeSet<String>,
}

impl Findings {
    pub(crate) fn verdict(&self) -> Verdict {
        match self.mismatch {
            Some(_) => Verdict::Differs,
            None if self.unsettled.is_empty() => Verdict::Exact,
            None => Verdict::Unchecked,
        }
    }
}

pub(crate) struct Walk<'a> {
    scene: Scene<'a>,
    root: u64,
    queue: VecDeque<Job>,
    seen: HashSet<(Piece, u64)>,
    /// A function or a variable is at one address only.
    placed: HashMap<(usize, u64), u64>,
    /// Where each undefined symbol that nothing settles was found.
    free: HashMap<usize, u64>,
    /// Each use of a variable that no name settles.
    variables: Vec<Job>,
    /// The parts of the original that were compared.
    covered: Vec<Range<u64>>,
    /// The global offset table, as the code computes it.
    got: Option<u64>,
    pages: code::Pages,
    /// Goes on past every difference, to learn where the rest of the unit has its variables.
    surveying: bool,
    /// The data whose length matters, in the order met.
    lengths: Vec<Job>,
    /// All the data that was compared.
    data: Vec<Job>,
    /// Each section, with a distance to the original, whose data has been looked over as a whole.
    looked_over: HashSet<(usize, u64)>,
    found: Findings,
}

/// Compares a function or a datum of the rebuild with the original's at `address`.
pub(crate) fn compare(scene: Scene<'_>, piece: Piece, address: u64) -> Findings {
    let mut walk = Walk::new(scene, address);
    let mismatch = walk.begin(piece, address).and_then(|()| walk.run()).and_then(|()| walk.finish()).err();
    Findings { mismatch, ..walk.found }
}

/// Whether a function's own bytes are those at `address`, whatever it refers to.
pub(crate) fn resembles(scene: Scene<'_>, piece: Piece, address: u64) -> bool {
    let section = &scene.unit.sections[piece.section];
    let site = section.sites[section.sites_in(piece.range())].first().map(|site| site.instruction);
    let gap = scene.unit.bodies.get(&piece.key()).and_then(|body| body.paddings.first()).map(|gap| gap.start);
    let plain = section.stored(piece.start..[site, gap].into_iter().flatten().fold(piece.end, u64::min));
    scene.original.memory.from(address).starts_with(plain)
        && Walk::new(scene, address).read_code(piece, address).is_ok()
}

impl<'a> Walk<'a> {
    fn new(scene: Scene<'a>, root: u64) -> Self {
        Self {
            scene,
            root,
            queue: VecDeque::new(),
            seen: HashSet::new(),
            placed: HashMap::new(),
            free: HashMap::new(),
            variables: Vec::new(),
            covered: Vec::new(),
            got: scene.original.summary.got,
            pages: code::Pages::default(),
            surveying: false,
            lengths: Vec::new(),
            data: Vec::new(),
            looked_over: HashSet::new(),
            found: Findings::default(),
        }
    }

    fn content(&self, piece: &Piece) -> Content {
        self.scene.unit.content(piece)
    }

    fn begin(&mut self, piece: Piece, base: u64) -> Step {
        let function = (self.content(&piece) == Content::Code).then_some((piece, base));
        let origin = Origin { function, ..Origin::default() };
        let mut size = None;
        for symbol in self.scene.unit.names(&piece) {
            let pins = self.pins(symbol);
            if let Some(other) = pins.iter().find(|pin| !self.scene.original.through(pin.address).contains(&base)) {
                let name = self.name(symbol);
                let other = other.address;
                return origin.says(format!("{name} is compared with {base:#x}, but the project has it at {other:#x}"));
            }
            size = size.or(pins.iter().find_map(|pin| pin.size));
            // The usual name of any rebuild.
            if self.bare(symbol) != "rebuild" {
                self.bind(symbol, base, self.content(&piece) == Content::Variable);
            }
        }
        self.placed.insert(piece.key(), base);
        self.push(Job { piece, base, access: Access::Open, origin, named: true, size });
        Ok(())
    }

    fn push(&mut self, mut job: Job) {
        if let Some(size) = job.size.filter(|_| self.content(&job.piece) != Content::Code) {
            job.piece.firm = job.piece.firm.max(job.piece.start + size.min(job.piece.len()));
        }
        if (job.access == Access::Open || job.size.is_some()) && self.content(&job.piece) != Content::Code {
            self.lengths.push(job);
        }
        if self.seen.insert((job.piece, job.base)) {
            self.queue.push_back(job);
        }
    }

    fn run(&mut self) -> Step {
        while let Some(job) = self.queue.pop_front() {
            let step = if self.content(&job.piece) == Content::Code { self.code(job) } else { self.data(job) };
            self.heed(step)?;
        }
        Ok(())
    }

    fn heed(&self, step: Step) -> Step {
        if self.surveying { Ok(()) } else { step }
    }

    fn finish(&mut self) -> Step {
        self.settle_pages();
        for (piece, base) in self.found.functions.clone() {
            self.check_end(piece, base)?;
        }
        self.settle_variables()?;
        let lengths = std::mem::take(&mut self.lengths);
        let mut measured = HashSet::new();
        let is_new = |job: &&Job| measured.insert((job.piece.key(), job.base));
        lengths.iter().filter(is_new).try_for_each(|job| self.check_length(job))?;
        std::mem::take(&mut self.data).iter().try_for_each(|job| self.check_alignment(job))
    }

    fn count(&mut self, kind: Kind, fault: Option<Fault>) {
        *self.found.followed.entry(kind).or_default() += 1;
        if let Some(fault) = fault {
            self.found.faults.entry(kind).or_insert(fault);
        }
    }

    fn unsettled(&mut self, origin: Origin, what: String, entry: Option<String>) {
        if self.found.unsettled.iter().all(|known| known.what != what) {
            self.found.unsettled.push(Unsettled {
                address: Address(origin.address().unwrap_or(self.root)),
                what,
                entry,
            });
        }
    }

    fn bind(&mut self, symbol: &Symbol, address: u64, variable: bool) {
        // A weak external's stand-in, and the like, are named anew in each file.
        if symbol.global && !symbol.name.starts_with('.') && !names::is_compilers_own(self.bare(symbol)) {
            let name = self.bare(symbol).to_owned();
            self.found.bindings.insert(Binding { name, address: Address(address), variable });
        }
    }

    fn bare<'s>(&self, symbol: &'s Symbol) -> &'s str {
        self.scene.bare(&symbol.name)
    }

    fn name(&self, symbol: &Symbol) -> String {
        names::plain(self.bare(symbol))
    }
}

impl Scene<'_> {
    /// A symbol without the marks of its platform.
    pub(crate) fn bare<'s>(&self, symbol: &'s str) -> &'s str {
        names::undecorated(symbol, self.unit.is_decorated())
    }

    pub(crate) fn name_of(&self, piece: &Piece) -> Option<String> {
        self.unit.names(piece).next().map(|symbol| names::plain(self.bare(&symbol.name)))
    }
}
