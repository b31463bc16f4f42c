//! A running Linux process, opened for reading alone. Nothing here attaches to it, stops it or writes to it.

use std::fs::File;

use miette::{Report, Result, miette};
use serde::Serialize;
use target::{Address, Processor};

use crate::Approval;

#[derive(Clone, Serialize)]
pub(super) struct Region {
    pub start: Address,
    pub end: Address,
    pub permissions: String,
    /// A file's path, `[heap]` and the like, or nothing.
    pub name: String,
    /// The file that it belongs to, with the zeroed data that follows a file counted in.
    #[serde(skip)]
    module: Option<usize>,
}

#[derive(Clone, Serialize)]
pub(super) struct Module {
    pub name: String,
    pub base: Address,
    pub end: Address,
    pub path: String,
}

pub(super) struct Process {
    memory: File,
    pub processor: Processor,
    pub regions: Vec<Region>,
    pub modules: Vec<Module>,
}

fn unreadable(pid: u32, error: &std::io::Error) -> Report {
    let help = match error.kind() {
        _ if !cfg!(target_os = "linux") => "reprove reads memory itself only on Linux; elsewhere, mount Cheat Engine",
        std::io::ErrorKind::NotFound => "`pgrep -l NAME` finds a process's id",
        _ => {
            "it must be your own process. Where /proc/sys/kernel/yama/ptrace_scope is not 0, reprove needs CAP_SYS_PTRACE"
        }
    };
    miette!(code = "unreadable_process", help = help, "cannot read process {pid}: {error}")
}

impl Approval {
    /// The process that has this id now. Its start tells it from a later one with the same id.
    pub fn of_process(pid: u32) -> Result<Approval> {
        let failed = |error| unreadable(pid, &error);
        let executable = std::fs::read_link(format!("/proc/{pid}/exe")).map_err(failed)?;
        let identity = |process: &str| std::fs::metadata(format!("/proc/{process}/exe")).ok().as_ref().map(host::stamp);
        if identity(&pid.to_string()) == identity("self") {
            return Err(miette!(code = "denied", "process {pid} is reprove, whose memory holds keys"));
        }
        let status = String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).map_err(failed)?).into_owned();
        let (name, rest) = status.split_once('(').and_then(|(_, rest)| rest.rsplit_once(')')).unwrap_or_default();
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let started = format!("tick {} of boot {boot:.8}", rest.split_whitespace().nth(19).unwrap_or_default());
        let facts = [
            ("name", name.to_owned()),
            ("pid", pid.to_string()),
            ("executable", executable.display().to_string()),
            ("started", started),
        ];
        Ok(Approval::new("memory", "process", facts))
    }
}

impl Process {
    pub fn open(pid: u32) -> Result<Process> {
        let failed = |error| unreadable(pid, &error);
        let memory = File::open(format!("/proc/{pid}/mem")).map_err(failed)?;
        let mut header = [0; 20];
        File::open(format!("/proc/{pid}/exe"))
            .and_then(|file| host::read_exact_at(&file, &mut header, 0))
            .map_err(failed)?;
        let processor = match u16::from_le_bytes([header[18], header[19]]) {
            3 => Processor::X86,
            40 => Processor::Arm,
            62 => Processor::X86_64,
            183 => Processor::Aarch64,
            _ => return Err(miette!(code = "unreadable_process", "process {pid} is not for x86 or ARM")),
        };
        let maps = std::fs::read(format!("/proc/{pid}/maps")).map_err(failed)?;
        let mut process = Process { memory, processor, regions: Vec::new(), modules: Vec::new() };
        for region in String::from_utf8_lossy(&maps).lines().filter_map(region) {
            process.add(region);
        }
        Ok(process)
    }

    fn add(&mut self, mut region: Region) {
        let follows = self.regions.last().filter(|last| last.end == region.start && last.name.starts_with('/'));
        if region.name.starts_with('/') {
            if self.modules.last().is_none_or(|module| module.path != region.name) {
                let name = region.name.rsplit('/').next().unwrap_or_default().to_owned();
                self.modules.push(Module { name, base: region.start, end: region.end, path: region.name.clone() });
            }
            region.module = Some(self.modules.len() - 1);
        } else if region.name.is_empty() {
            region.module = follows.filter(|last| last.permissions.contains('w')).and_then(|last| last.module);
        }
        if let Some(module) = region.module {
            self.modules[module].end = region.end;
        }
        self.regions.push(region);
    }

    pub fn region(&self, address: Address) -> Option<&Region> {
        self.regions
            .get(self.regions.partition_point(|region| region.end <= address))
            .filter(|region| region.start <= address)
    }

    /// `module+0x…`, which holds from one run to the next, if the address is in a module.
    pub fn label(&self, address: Address) -> Option<String> {
        let module = &self.modules[self.region(address)?.module?];
        Some(format!("{}+{:#x}", module.name, address.0 - module.base.0))
    }

    /// Up to `most` bytes; fewer where readable memory ends.
    pub fn read(&self, address: Address, most: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; most];
        let read = self
            .region(address)
            .filter(|region| region.is_plain())
            .and_then(|_| host::read_at(&self.memory, &mut bytes, address.0).ok());
        let count = read.filter(|count| *count > 0 || most == 0).ok_or_else(|| {
            miette!(code = "bad_address", help = "`regions` shows what is mapped", "nothing can be read at {address}")
        })?;
        bytes.truncate(count);
        Ok(bytes)
    }

    pub fn number(&self, address: Address, width: usize) -> Option<u64> {
        self.read(address, width).ok().filter(|bytes| bytes.len() == width).map(|bytes| self.processor.number(&bytes))
    }

    /// Each address on the way through `module+0x10 -> 0x8 -> 0x20`: an arrow reads a pointer and adds to it.
    pub fn follow(&self, chain: &str) -> Result<Vec<Address>> {
        let bad = |help: &str, part: &str| {
            miette!(code = "bad_address", help = help, "{part:?} names no place in the process")
        };
        let offset = |text: &str| {
            let (sign, digits) =
                text.strip_prefix('-').map_or((1, text.trim_start_matches('+')), |digits| (u64::MAX, digits));
            let number = digits.trim().parse().ok().or(digits.trim().parse::<Address>().ok().map(|address| address.0));
            number.map(|number: u64| number.wrapping_mul(sign))
        };
        let base =
            |name: &str| self.modules.iter().find(|module| module.name == name.trim()).map(|module| module.base.0);
        let mut parts = chain.split("->").map(str::trim);
        let first = parts.next().unwrap_or_default();
        let inside = || first.rsplit_once('+').and_then(|(name, rest)| Some(base(name)?.wrapping_add(offset(rest)?)));
        let start = first.parse().ok().or(base(first).or_else(inside).map(Address));
        let mut at = start
            .ok_or_else(|| bad("write 0x7f00…, or a name from `modules` with an offset: libc.so.6+0x28", first))?;
        let mut way = vec![at];
        for part in parts {
            let step = offset(part).ok_or_else(|| bad("after each -> comes an offset, such as 0x10", part))?;
            let pointer = self.number(at, self.processor.word().into()).ok_or_else(|| {
                miette!(code = "bad_address", "the chain breaks at step {}: no pointer can be read at {at}", way.len())
            })?;
            at = Address(pointer.wrapping_add(step));
            way.push(at);
        }
        Ok(way)
    }
}

impl Region {
    /// Reading a device's memory can act on the device.
    pub fn is_plain(&self) -> bool {
        let is_device = self.name.starts_with("/dev/")
            && !["/dev/zero", "/dev/shm/"].iter().any(|name| self.name.starts_with(name));
        self.permissions.starts_with('r') && !is_device && !self.name.starts_with("[vvar")
    }
}

fn region(line: &str) -> Option<Region> {
    let mut fields = line.splitn(6, ' ');
    let (start, end) = fields.next()?.split_once('-')?;
    let address = |digits| u64::from_str_radix(digits, 16).ok().map(Address);
    let permissions = fields.next()?.to_owned();
    let name = fields.nth(3).unwrap_or_default().trim().to_owned();
    Some(Region { start: address(start)?, end: address(end)?, permissions, name, module: None })
}
