//! An open target: its index, its memory, and what the worker makes of its functions.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use miette::{IntoDiagnostic, Result, miette};
use native::{
    Annotations, Compilable, Data, DebugTypes, Instruction, Line, Patch, Pseudocode, Reference, Region, RegionKind,
    Summary, Text,
};

use crate::hashing::unreadable;
use crate::names::NameIndex;
use crate::session::{Analysis, unexpected};
use crate::worker::{Reply, Request};
use crate::{Address, Declarations, Function, Progress};

/// How long one function may take before its disassembly is given instead.
pub const DECOMPILE_DEADLINE: Duration = Duration::from_secs(20);
const COMPILABLE_DEADLINE: Duration = Duration::from_secs(120);
const MAX_READ: usize = 16 << 20;

/// An indexed file, seen through a set of annotations.
pub struct Target {
    pub path: PathBuf,
    /// The file's name, without its folder.
    pub name: String,
    /// In hexadecimal.
    pub sha256: String,
    pub size: u64,
    pub summary: Summary,
    pub annotations: Annotations,
    pub(crate) analysis: Arc<Analysis>,
    pub(crate) annotated_names: OnceLock<NameIndex<u64>>,
    progress: Progress,
}

impl Target {
    pub(crate) fn new(analysis: Arc<Analysis>, annotations: Annotations, progress: Progress) -> Result<Self> {
        let unconfined = analysis.prepare(&progress)?.map(String::from);
        let mut summary = analysis.part(&analysis.summary, "summary", &progress)?.clone();
        summary.limitations.extend(unconfined);
        let Analysis { path, name, sha256, size, .. } = &*analysis;
        Ok(Self {
            path: path.clone(),
            name: name.clone(),
            sha256: sha256.clone(),
            size: *size,
            summary,
            annotations,
            analysis,
            annotated_names: OnceLock::new(),
            progress,
        })
    }

    pub fn records(&self) -> Result<&[native::Function]> {
        Ok(self.analysis.part(&self.analysis.functions, "functions", &self.progress)?)
    }

    pub fn data(&self) -> Result<&[Data]> {
        Ok(self.analysis.part(&self.analysis.data, "data", &self.progress)?)
    }

    /// The whole file, provided that it is still the one that was hashed.
    pub fn bytes(&self) -> Result<Vec<u8>> {
        self.analysis.bytes()
    }

    pub fn patches(&self) -> Result<&[Patch]> {
        Ok(self.analysis.part(&self.analysis.patches, "patches", &self.progress)?)
    }

    /// Reads the largest parts of the index side by side, for a question that needs them all.
    /// A part that cannot be read says so when it is asked for.
    pub fn preload(&self) {
        std::thread::scope(|scope| {
            scope.spawn(|| self.references().is_ok());
            let _ = (self.records(), self.strings());
        });
    }

    /// Every reference, sorted by where it comes from.
    pub fn references(&self) -> Result<&[Reference]> {
        Ok(self.analysis.part(&self.analysis.references, "references", &self.progress)?)
    }

    /// All text, sorted by address.
    pub fn strings(&self) -> Result<&[Text]> {
        Ok(self.analysis.part(&self.analysis.strings, "strings", &self.progress)?)
    }

    pub fn region(&self, address: Address) -> Option<&Region> {
        Region::holding(&self.summary.regions, address.0)
    }

    /// The types that annotations may use: built in, from debug information, and annotated so far.
    pub fn declarations(&self) -> Result<Declarations> {
        let slot = OnceLock::<DebugTypes>::new();
        let mut declarations = Declarations::new(self.summary.machine);
        declarations.borrow_types(self.analysis.part(&slot, "types", &self.progress)?.definitions.iter());
        let read = self.annotations.types.iter().try_for_each(|text| declarations.read(text));
        read.map_err(|error| {
            miette!(code = "bad_annotation", help = "correct the file of annotations", "the annotated types, {error}")
        })?;
        Ok(declarations)
    }

    /// `length` bytes of memory as the loader leaves them. They must all be mapped.
    pub fn read(&self, address: Address, length: usize) -> Result<Vec<u8>> {
        if length > MAX_READ {
            return Err(miette!(code = "too_large", help = "read it in parts", "{length} bytes are more than 16 MiB"));
        }
        let file = self.analysis.file()?;
        let mut bytes = vec![0; length];
        let mut done = 0;
        while done < length {
            let at = Address(address.0.saturating_add(done as u64));
            let region = self.region(at).filter(|region| region.kind != RegionKind::Imports).ok_or_else(|| {
                miette!(
                    code = "unmapped_address",
                    help = "`inspect` lists the sections",
                    "{} has nothing at {at}",
                    self.name
                )
            })?;
            let within = at.0 - region.address;
            let count = (region.size - within).min((length - done) as u64);
            let offset = region.file_offset.saturating_add(within);
            let stored = region.file_size.saturating_sub(within).min(count).min(self.size.saturating_sub(offset));
            if stored > 0 {
                host::read_exact_at(&file, &mut bytes[done..done + stored as usize], offset)
                    .map_err(|error| unreadable(&self.path, error))?;
            }
            done += count as usize;
        }
        let patches = self.patches()?;
        let first = patches.partition_point(|patch| patch.address.saturating_add(8) <= address.0);
        for patch in patches[first..].iter().take_while(|patch| patch.address.saturating_sub(address.0) < length as u64)
        {
            for (place, byte) in self.summary.machine.processor.bytes(patch.value, patch.size).into_iter().enumerate() {
                if let Some(slot) =
                    bytes.get_mut(patch.address.wrapping_sub(address.0).wrapping_add(place as u64) as usize)
                {
                    *slot = byte;
                }
            }
        }
        Ok(bytes)
    }

    pub(crate) fn ask(&self, request: &Request, deadline: Duration) -> Result<Option<Reply>> {
        self.analysis.ask(request, &self.annotations, deadline, &self.progress)
    }

    fn code_of(&self, function: &Function) -> Result<native::Function> {
        if function.kind == native::FunctionKind::Import {
            let help = format!("`xrefs` shows its users; the code is in one of: {}", self.summary.libraries.join(", "));
            return Err(miette!(
                code = "imported_function",
                help = help,
                "{} imports {} and has no code for it",
                self.name,
                function.name
            ));
        }
        let record = native::function_at(self.records()?, function.address.0).cloned();
        Ok(record.unwrap_or_else(|| native::Function::unnamed(function.address.0, 0, function.thumb)))
    }

    fn listing(&self, function: &Function) -> Result<(Vec<Instruction>, Vec<native::Constant>)> {
        match self.ask(&Request::Disassemble(self.code_of(function)?), COMPILABLE_DEADLINE)? {
            Some(Reply::Instructions(instructions, constants)) => Ok((instructions, constants)),
            Some(other) => Err(unexpected(other)),
            None => Err(miette!(
                code = "timeout",
                help = "`read` shows its bytes",
                "disassembling {} took too long",
                function.name
            )),
        }
    }

    pub fn disassemble(&self, function: &Function) -> Result<Vec<Instruction>> {
        Ok(self.listing(function)?.0)
    }

    /// The pseudocode of `function`; or its disassembly, and why, if that fails or takes too long.
    pub fn decompile(&self, function: &Function) -> Result<Pseudocode> {
        self.decompile_within(function, DECOMPILE_DEADLINE)
    }

    pub fn decompile_within(&self, function: &Function, deadline: Duration) -> Result<Pseudocode> {
        let entry = format!("pseudocode/{}", self.analysis.key((function.address, function.thumb, &self.annotations)));
        if let Some(cached) = self.analysis.cache.read(&entry) {
            return Ok(cached);
        }
        let cause = match self.ask(&Request::Decompile(self.code_of(function)?), deadline) {
            Ok(Some(Reply::Pseudocode(Ok(pseudocode)))) => {
                self.analysis.cache.write(&entry, &postcard::to_stdvec(&pseudocode).into_diagnostic()?)?;
                return Ok(pseudocode);
            }
            Ok(Some(Reply::Pseudocode(Err(cause)))) => format!("could not be decompiled ({cause})"),
            Ok(Some(other)) => return Err(unexpected(other)),
            Ok(None) => format!("was too slow to decompile in {} s", deadline.as_secs_f64()),
            Err(error) if error.code().is_some_and(|code| code.to_string() == "worker_failed") => {
                "crashed the decompiler".into()
            }
            Err(error) => return Err(error),
        };
        let (instructions, constants) = self.listing(function)?;
        let line = |(place, instruction): (usize, &Instruction)| Line {
            line: place + 1,
            addresses: vec![instruction.address],
        };
        Ok(Pseudocode {
            source: instructions.iter().map(|instruction| format!("{instruction}\n")).collect(),
            lines: instructions.iter().enumerate().map(line).collect(),
            variables: Vec::new(),
            constants,
            is_disassembly: true,
            limitations: vec![format!("It {cause}, so this is its disassembly.")],
        })
    }

    /// Self-contained C that defines and exports `function` under the original's name.
    /// `prototype` is a plain C prototype; without it, the interface is read off the code.
    pub fn compilable(&self, function: &Function, prototype: Option<&str>) -> Result<String> {
        Ok(self.compilable_with_limitations(function, prototype)?.source)
    }

    /// As [`Self::compilable`], with what may make the C differ from the original.
    pub fn compilable_with_limitations(&self, function: &Function, prototype: Option<&str>) -> Result<Compilable> {
        let references = if translate::takes(&self.summary) { self.references()?.to_vec() } else { Vec::new() };
        self.ask_for_c(function, &Request::Compilable(self.code_of(function)?, prototype.map(String::from), references))
    }

    /// C for `function` alone. It names its callees and data, which a check in place finds in the original.
    pub fn compilable_in_place(&self, function: &Function) -> Result<Compilable> {
        self.ask_for_c(function, &Request::CompilableInPlace(self.code_of(function)?))
    }

    fn ask_for_c(&self, function: &Function, request: &Request) -> Result<Compilable> {
        match self.ask(request, COMPILABLE_DEADLINE)? {
            Some(Reply::Compilable(compilable)) => Ok(compilable),
            Some(other) => Err(unexpected(other)),
            None => Err(miette!(
                code = "timeout",
                help = "rebuild its callees one at a time",
                "turning {} into C took too long",
                function.name
            )),
        }
    }
}
