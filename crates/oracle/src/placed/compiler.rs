//! How a rebuild is compiled for a check in place.
//!
//! It is optimised, as a release is. But each function stays whole and keeps the usual convention, each call stays a
//! call, and each variable has a section of its own, so that names can mean the original's functions and variables.

use miette::{Result, miette};
use native::{Machine, Processor};

const SHARED: &str = "-O2 -g -w -fno-builtin -fno-inline-functions -fno-jump-tables -ffunction-sections -fdata-sections \
    -fno-common -fno-stack-protector -ftls-model=initial-exec";
const GCC: &str = "-fno-var-tracking -fno-inline-small-functions -fno-inline-functions-called-once -fno-early-inlining \
    -fkeep-static-functions -fno-tree-switch-conversion -fno-tree-vectorize -fno-partial-inlining -fno-ipa-sra -fno-ipa-cp \
    -fno-ipa-ra -fno-ipa-icf -fno-ipa-vrp -fno-ipa-bit-cp -fno-ipa-pure-const -fno-ipa-modref -fno-ipa-reference \
    -fno-reorder-blocks-and-partition -fstack-reuse=none -fcf-protection=none";
const CLANG: &str = "-fno-vectorize -fno-slp-vectorize -fno-unroll-loops -ffp-contract=off -Qunused-arguments";

#[derive(Clone, Debug)]
pub struct Compiler {
    /// For C, and for C++.
    programs: [&'static str; 2],
    flags: String,
    /// The Debian packages that it needs.
    pub(crate) packages: &'static str,
}

impl Compiler {
    pub fn new(machine: Machine) -> Result<Self> {
        let gcc =
            |programs, flags: &str, packages| Self { programs, flags: format!("{flags} {SHARED} {GCC}"), packages };
        let clang = |target: &str, flags: &str, packages| {
            let flags =
                format!("--target={target} -nostdlibinc -isystem /usr/{target}/include {flags} {SHARED} {CLANG}");
            Self { programs: ["clang", "clang++"], flags, packages }
        };
        let mips = "-fno-pic -mno-abicalls -G0 -mips32r2 -mfp32";
        Ok(match (machine.processor, machine.windows) {
            (Processor::X86_64, false) => gcc(["gcc", "g++"], "-fPIC", "gcc g++"),
            (Processor::X86, false) => gcc(["gcc", "g++"], "-m32 -fno-pic", "g++-multilib"),
            (Processor::X86_64, true) => {
                gcc(["x86_64-w64-mingw32-gcc", "x86_64-w64-mingw32-g++"], "", "g++-mingw-w64-x86-64-win32")
            }
            (Processor::X86, true) => {
                gcc(["i686-w64-mingw32-gcc", "i686-w64-mingw32-g++"], "", "g++-mingw-w64-i686-win32")
            }
            (Processor::Aarch64, false) => {
                clang("aarch64-linux-gnu", "-fPIC -mno-global-merge", "clang libc6-dev-arm64-cross")
            }
            (Processor::Aarch64, true) => clang("aarch64-w64-mingw32", "-mno-global-merge", "clang"),
            (Processor::Arm | Processor::Thumb, _) => clang(
                "arm-linux-gnueabihf",
                "-fno-pic -march=armv7-a -marm -mno-global-merge",
                "clang libc6-dev-armhf-cross",
            ),
            (Processor::Mips, _) => clang("mips-linux-gnu", mips, "clang libc6-dev-mips-cross"),
            (Processor::MipsLittle, _) => clang("mipsel-linux-gnu", mips, "clang libc6-dev-mipsel-cross"),
            (Processor::PowerPc, _) => clang("powerpc-linux-gnu", "-fno-pic", "clang libc6-dev-powerpc-cross"),
            (processor, _) => {
                let help = "x86, x86-64, ARM, AArch64, and 32-bit MIPS and PowerPC can be";
                return Err(miette!(
                    code = "unsupported_original",
                    help = help,
                    "{processor} code cannot be checked in place"
                ));
            }
        })
    }

    /// The compiler and the options of a whole rebuild, whose C treats pointers as numbers and all memory alike.
    pub fn for_project(machine: Machine, is_position_independent: bool) -> Result<(&'static str, Vec<String>)> {
        const PLAIN: &str = "-std=gnu11 -fwrapv -fno-strict-overflow -fno-strict-aliasing \
            -fno-delete-null-pointer-checks -fno-math-errno";
        let Self { programs: [program, _], flags, .. } = Self::new(machine)?;
        let mut flags = format!("{flags} {PLAIN}");
        if is_position_independent {
            flags = flags.replace("-fno-pic", "-fPIC");
        }
        if program == "clang" {
            // Otherwise it insists on the types of `main`.
            flags += " -ffreestanding -fuse-ld=lld";
        } else {
            // The lengths of arrays, and what a pointer counts from, are guesses.
            flags += " -fno-aggressive-loop-optimizations -fno-tree-pta";
        }
        Ok((program, flags.split_whitespace().map(str::to_owned).collect()))
    }

    pub(crate) fn program(&self, is_cpp: bool) -> &'static str {
        self.programs[usize::from(is_cpp)]
    }

    /// Turns `$MAIN` into the object `$OUT`, and leaves `$OUT.s` to be screened. `symbol` is the function's likely name.
    pub(crate) fn command(&self, is_cpp: bool, symbol: &str) -> String {
        let program = self.program(is_cpp);
        let cc = format!("{program} {}", self.flags);
        let present = format!("command -v {program} >/dev/null || exit 127");
        if !program.starts_with("clang") {
            return format!(r#"{present}; {cc} -S "$MAIN" -o "$OUT.s" && {cc} -c "$OUT.s" -o "$OUT""#);
        }
        // Clang has no flag that keeps a static function, so its address is taken, if the source has that name.
        let is_plain = symbol.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        let keep = format!("void *reprove_kept = (void *){};", if is_plain { symbol } else { "0" });
        let kept = format!(r#"-include "$MAIN" -x {} "$OUT.keep""#, if is_cpp { "c++" } else { "c" });
        let both = |source: &str| format!(r#"{{ {cc} {source} -S -o "$OUT.s" && {cc} {source} -c -o "$OUT"; }}"#);
        format!(r#"{present}; echo '{keep}' >"$OUT.keep"; {} 2>/dev/null || {}"#, both(&kept), both(r#""$MAIN""#))
    }

    /// Prints what changes when the compiler or the solver does.
    pub fn identity_script(&self) -> String {
        format!("{} --version 2>/dev/null | head -n 1; z3 --version 2>/dev/null", self.programs[0])
    }

    pub fn identity(&self, session: crate::Session<'_>) -> Result<String> {
        let sandbox = session.sandboxes.open(sandbox::Spec::default())?;
        let output = sandbox.run(&sandbox::Command::shell(self.identity_script()), &[])?;
        Ok(String::from_utf8_lossy(&output.stdout).lines().collect::<Vec<_>>().join("; "))
    }
}
