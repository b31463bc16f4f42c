//! From what someone calls a function or a place, to where it is; and back.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use miette::{Report, Result, miette};
use native::{FunctionKind, Processor, data_containing, function_at, function_containing};
use serde::Serialize;

use crate::{Address, Target};

/// A function of a target.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Function {
    /// Tells it from others of the same name, and outlasts renaming.
    pub id: String,
    pub name: String,
    pub address: Address,
    /// Zero for an import, and for code that was named by address and not found as a function.
    pub size: u64,
    #[serde(skip_serializing_if = "is_plain")]
    pub kind: FunctionKind,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exported: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub never_returns: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub thumb: bool,
}

fn is_plain(kind: &FunctionKind) -> bool {
    *kind == FunctionKind::Function
}

/// Leads from a name to what may have it, so that a project's thousands of checks do not each read every name.
pub(crate) struct NameIndex<T>(Vec<(u64, T)>);

impl<T: Copy + Ord> NameIndex<T> {
    fn new<'a>(named: impl Iterator<Item = (&'a String, T)>) -> Self {
        let mut hashed: Vec<_> = named.map(|(name, thing)| (Self::hash(name), thing)).collect();
        hashed.sort_unstable();
        hashed.dedup();
        Self(hashed)
    }

    fn hash(name: &str) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(name)
    }

    /// In order. Two names can share a hash, so each is still to be compared.
    fn candidates(&self, name: &str) -> impl Iterator<Item = T> {
        let wanted = Self::hash(name);
        let first = self.0.partition_point(|(hash, _)| *hash < wanted);
        self.0[first..].iter().take_while(move |(hash, _)| *hash == wanted).map(|(_, thing)| *thing)
    }
}

impl Target {
    pub(crate) fn name_of<'a>(&'a self, record: &'a native::Function) -> &'a str {
        self.annotations.name(record.leads_to.unwrap_or(record.address)).unwrap_or(&record.name)
    }

    pub(crate) fn present(&self, record: &native::Function) -> Function {
        let native::Function { address, size, kind, is_exported: exported, never_returns, thumb, .. } = *record;
        let id = format!("fn_{address:x}");
        let name = self.name_of(record).to_owned();
        Function { id, name, address: Address(address), size, kind, exported, never_returns, thumb }
    }

    /// The target's own functions, or else its imports, that have a name or symbol that `accepts`.
    pub fn functions(&self, imports: bool, accepts: impl Fn(&str) -> bool) -> Result<Vec<Function>> {
        let listed = self
            .records()?
            .iter()
            .filter(|record| if imports { record.kind == FunctionKind::Import } else { record.is_own() });
        let accepted =
            listed.filter(|record| accepts(self.name_of(record)) || record.aliases.iter().any(|alias| accepts(alias)));
        Ok(accepted.map(|record| self.present(record)).collect())
    }

    /// The function that holds `address`.
    pub fn function_around(&self, address: Address) -> Result<Option<Function>> {
        Ok(function_containing(self.records()?, address.0).map(|record| self.present(record)))
    }

    /// The function with this name, symbol or id, or at this address. Any address in code will do.
    pub fn function(&self, wanted: &str) -> Result<Function> {
        let names = self.records()?.iter().map(|record| self.name_of(record));
        self.find_function(wanted)?.ok_or_else(|| self.unknown(wanted, "function", "unknown_function", names))
    }

    /// As [`Self::function`], without the search for similar names when there is none.
    pub fn find_function(&self, wanted: &str) -> Result<Option<Function>> {
        let records = self.records()?;
        let is_called = |record: &&native::Function| {
            record.kind != FunctionKind::Thunk
                && (record.name == wanted || record.aliases.iter().any(|alias| alias == wanted))
        };
        let mut named: Vec<u64> = self
            .annotated(wanted)
            .filter(|address| self.is_code(*address) || function_at(records, *address).is_some())
            .collect();
        if named.is_empty() {
            let index = self.analysis.function_names.get_or_init(|| {
                NameIndex::new(records.iter().enumerate().flat_map(|(place, record)| {
                    record.aliases.iter().chain([&record.name]).map(move |name| (name, place))
                }))
            });
            let mut found: Vec<_> = index.candidates(wanted).map(|place| &records[place]).filter(is_called).collect();
            // Of a versioned symbol or a static namesake, the exported one is meant; and own code before an import.
            let best = found.iter().map(|record| (record.is_exported, record.is_own())).max();
            found.retain(|record| Some((record.is_exported, record.is_own())) == best);
            named = found.iter().map(|record| record.address).collect();
        }
        let address = match (&named[..], spelled_address(wanted)) {
            ([address], _) => *address,
            ([], Some(address)) => address,
            ([], None) => return Ok(None),
            (several, _) => {
                let describe =
                    |address: &u64| match function_at(records, *address).and_then(|record| record.aliases.first()) {
                        Some(symbol) => format!("{} ({symbol})", Address(*address)),
                        None => Address(*address).to_string(),
                    };
                let help = format!(
                    "name one by its address: {}",
                    several.iter().take(12).map(describe).collect::<Vec<_>>().join(", ")
                );
                return Err(miette!(
                    code = "ambiguous_function",
                    help = help,
                    "{} has {} functions called {wanted:?}",
                    self.name,
                    several.len()
                ));
            }
        };
        let is_arm = matches!(self.summary.machine.processor, Processor::Arm | Processor::Thumb);
        let (address, thumb) = if is_arm {
            (address & !1, address & 1 == 1 || self.summary.machine.processor == Processor::Thumb)
        } else {
            (address, false)
        };
        match function_containing(records, address) {
            Some(record) if record.address == address || self.annotations.name(address).is_none() => {
                Ok(Some(self.present(record)))
            }
            _ if self.is_code(address) => Ok(Some(self.present(&native::Function::unnamed(address, 0, thumb)))),
            _ => Err(miette!(
                code = "unknown_function",
                help = "`functions` lists them",
                "{} has no code at {}",
                self.name,
                Address(address)
            )),
        }
    }

    fn is_code(&self, address: u64) -> bool {
        self.region(Address(address)).is_some_and(native::Region::is_code)
    }

    fn annotated(&self, name: &str) -> impl Iterator<Item = u64> {
        let index = self.annotated_names.get_or_init(|| {
            let notes = self.annotations.at.iter();
            NameIndex::new(notes.filter_map(|(address, note)| Some((note.name.as_ref()?, address.0))))
        });
        index.candidates(name).filter(move |address| self.annotations.name(*address) == Some(name))
    }

    /// The address that `wanted` spells, or of the function or data that it names.
    pub fn address(&self, wanted: &str) -> Result<Address> {
        if let Ok(address) = wanted.parse() {
            return Ok(address);
        }
        let data = self.data()?;
        let named =
            self.annotated(wanted).next().or(data.iter().find(|data| data.name == wanted).map(|data| data.address));
        match (self.function(wanted), named.or(spelled_address(wanted))) {
            (Ok(function), _) if function.name == wanted || named.is_none() => Ok(function.address),
            (_, Some(address)) => Ok(Address(address)),
            (Err(error), _) if error.code().is_some_and(|code| code.to_string() == "ambiguous_function") => Err(error),
            _ => {
                let names = self
                    .records()?
                    .iter()
                    .map(|record| self.name_of(record))
                    .chain(data.iter().map(|data| data.name.as_str()));
                Err(self.unknown(wanted, "function or data", "unknown_name", names))
            }
        }
    }

    /// The address of each of the file's own symbols.
    pub fn addresses_by_symbol(&self) -> Result<std::collections::HashMap<&str, Address>> {
        let functions = self.records()?.iter().filter(|record| record.kind != FunctionKind::Thunk);
        let functions = functions.flat_map(|record| {
            record.aliases.iter().chain([&record.name]).map(|name| (name.as_str(), Address(record.address)))
        });
        Ok(self.data()?.iter().map(|data| (data.name.as_str(), Address(data.address))).chain(functions).collect())
    }

    /// What is at `address`: a function or named data, perhaps with an offset.
    pub fn label(&self, address: Address) -> Result<Option<String>> {
        let data = data_containing(self.data()?, address.0);
        let function =
            function_containing(self.records()?, address.0).map(|record| (record.address, self.name_of(record)));
        let data = data.map(|data| (data.address, self.annotations.name(data.address).unwrap_or(&data.name)));
        let own = self.annotations.name(address.0).map(|name| (address.0, name));
        Ok(own.or(function).or(data).map(|(start, name)| {
            if start == address.0 { name.to_owned() } else { format!("{name}+{:#x}", address.0 - start) }
        }))
    }

    /// How many bytes the named data at `address` covers; one if it has no size.
    pub fn extent(&self, address: Address) -> Result<u64> {
        let sized = self.data()?.iter().find(|data| data.address == address.0).map(|data| data.size);
        Ok(sized
            .or(self.string_at(address)?.filter(|text| text.address == address.0).map(|text| text.size.into()))
            .unwrap_or(1)
            .max(1))
    }

    fn unknown<'a>(&self, wanted: &str, what: &str, code: &str, names: impl Iterator<Item = &'a str>) -> Report {
        let wanted: String = wanted.chars().take(200).collect();
        let likeness = |name: &str| match name.contains(&wanted) {
            true => 1.0 + 1.0 / name.len() as f64,
            false if name.len().abs_diff(wanted.len()) > 8 => 0.0,
            false => strsim::jaro_winkler(&wanted, name),
        };
        let mut close: Vec<_> = names.map(|name| (likeness(name), name)).filter(|(score, _)| *score > 0.85).collect();
        close.sort_by(|left, right| right.0.total_cmp(&left.0).then(left.1.cmp(right.1)));
        close.dedup();
        let close: Vec<_> = close.iter().take(3).map(|(_, name)| *name).collect();
        let help = if close.is_empty() {
            "`functions` lists them".into()
        } else {
            format!("did you mean {}?", close.join(" or "))
        };
        miette!(code = code, help = help, "{} has no {what} {wanted:?}", self.name)
    }
}

/// The address in `0x401000`, or in a name that reprove made from one.
fn spelled_address(text: &str) -> Option<u64> {
    let digits =
        ["0x", "0X", "fn_", "sub_", "data_", "text_", "label_"].iter().find_map(|prefix| text.strip_prefix(prefix))?;
    u64::from_str_radix(digits, 16).ok()
}
