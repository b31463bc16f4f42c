//! The languages that a rebuild can be in, and the commands that build each.

use std::path::Path;

use crate::harness::guest::annotations;
use crate::harness::platform::Platform;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Language {
    C,
    Cpp,
    Rust,
    Python,
    JavaScript,
    TypeScript,
    Java,
    CSharp,
}

impl Language {
    pub(super) fn of(file: &Path) -> Option<Self> {
        Some(match file.extension()?.to_str()? {
            "c" => Self::C,
            "cc" | "cpp" | "cxx" | "C" => Self::Cpp,
            "rs" => Self::Rust,
            "py" => Self::Python,
            "js" | "mjs" | "cjs" => Self::JavaScript,
            "ts" | "mts" | "cts" => Self::TypeScript,
            "java" => Self::Java,
            "cs" => Self::CSharp,
            _ => return None,
        })
    }

    /// The programs that building and running need, each with its Debian package.
    pub(super) fn tools(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::C => &[("cc", "gcc")],
            Self::Cpp => &[("c++", "g++")],
            Self::Rust => &[("rustc", "rustc")],
            Self::Python => &[("python3", "python3")],
            Self::JavaScript | Self::TypeScript => &[("esbuild", "esbuild"), ("node", "nodejs")],
            Self::Java => &[("javac", "default-jdk-headless")],
            Self::CSharp => &[("mcs", "mono-mcs")],
        }
    }

    pub(super) fn interpreter(self) -> Option<&'static str> {
        match self {
            Self::Python => Some("python3"),
            Self::JavaScript | Self::TypeScript => Some("node"),
            _ => None,
        }
    }

    /// The command that makes `$OUT.sanitized`, and lists in `$OUT.runtime` the libraries to load first. It never fails:
    /// what the compiler said is in `$OUT.unsanitized`. Unaligned access and a shift into the sign are left out, since
    /// compilers define them and decompiled code is full of them.
    pub(super) fn sanitizing(self) -> Option<String> {
        let (cc, libraries) = match self {
            Self::C => ("cc", "libasan.so"),
            Self::Cpp => ("c++", "libasan.so libstdc++.so"),
            _ => return None,
        };
        let checks = "-fsanitize=address,bounds,shift-exponent,signed-integer-overflow,vla-bound -fno-sanitize-recover=all \
             -fsanitize-recover=signed-integer-overflow";
        let annotations = annotations(Platform::HOST.processor);
        let build = format!(
            r#"{cc} -fno-builtin -fPIC -O0 -g -w {checks} {annotations} "$MAIN" -o "$OUT.sanitized" -shared -Wl,-Bsymbolic -lm"#
        );
        let list =
            format!(r#"for it in {libraries}; do realpath -e "$({cc} -print-file-name=$it)"; done >"$OUT.runtime""#);
        Some(format!(r#"{{ {build} && {list} || rm -f "$OUT.sanitized"; }} 2>"$OUT.unsanitized""#))
    }

    /// Shell commands, to be run side by side, that turn `$MAIN` into `$OUT`. For a function they also
    /// make `$OUT.guide`, whose branches are those of the source. C and C++ leave `$OUT.s` to be screened.
    /// `cc` takes the place of the host's C or C++ compiler.
    pub(super) fn commands(self, function: bool, cc: Option<&str>) -> Vec<String> {
        let (optimised, guide) = match self {
            Self::C | Self::Cpp => {
                // Without builtins, a call of a C library function stays an import that can be seen.
                let cc = format!("{} -fno-builtin -fPIC", cc.unwrap_or(self.tools()[0].0));
                let link = if function { "-shared -Wl,-Bsymbolic -lm" } else { "-lm" };
                let listing = format!(r#"{cc} -O0 -g -w -fno-jump-tables -fno-stack-protector -S "$MAIN" -o "$OUT.s""#);
                let guide =
                    if function { format!(r#"{listing} && {cc} "$OUT.s" -o "$OUT.guide" {link}"#) } else { listing };
                (format!(r#"{cc} -O2 -w "$MAIN" -o "$OUT" {link}"#), Some(guide))
            }
            Self::Rust => {
                let kind = if function { "cdylib -C panic=abort" } else { "bin" };
                let rustc = format!(
                    r#"rustc --edition 2021 --crate-name rebuild --cap-lints allow --crate-type {kind} "$MAIN""#
                );
                let guide = format!(
                    r#"mkdir guide && {rustc} -g -C debug-assertions=off -o guide/out && mv guide/out "$OUT.guide""#
                );
                (format!(r#"{rustc} -O -C strip=debuginfo -o "$OUT""#), function.then_some(guide))
            }
            Self::Java => {
                // javac wants a public class in a file of its name.
                let name = r#"sed -nE 's/^public +((final|abstract) +)*(class|enum|record|interface) +(\w+).*/\4/p' "$MAIN" | head -n 1"#;
                let javac = "javac -J-XX:TieredStopAtLevel=1 -J-XX:+UseSerialGC -J-Xmx512m -g -proc:none -nowarn -encoding UTF-8";
                let file = format!(
                    r#"name=$({name}); file=${{name:+$name.java}}; cp -n "$MAIN" "${{file:=${{MAIN##*/}}}}" 2>/dev/null"#
                );
                (
                    format!(
                        r#"{file}; {javac} -d "$OUT.classes" "$file" && jar -J-XX:TieredStopAtLevel=1 cf "$OUT" -C "$OUT.classes" ."#
                    ),
                    None,
                )
            }
            Self::CSharp => {
                let mcs = "mcs -optimize -unsafe -warn:0 -target:library -r:System.Numerics";
                (format!(r#"{mcs} -out:"$OUT.dll" "$MAIN" && mv "$OUT.dll" "$OUT""#), None)
            }
            Self::Python => (
                r#"python3 -I -c 'import sys; compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")' "$MAIN""#
                    .into(),
                None,
            ),
            Self::JavaScript | Self::TypeScript => {
                // A function is bundled for no platform, which leaves it no module of Node's to lean on.
                let form = if function {
                    "--platform=neutral --format=iife --global-name=exported --sourcemap=inline"
                } else {
                    "--platform=node"
                };
                (format!(r#"esbuild "$MAIN" --bundle --log-level=error {form} --outfile="$OUT""#), None)
            }
        };
        [optimised].into_iter().chain(guide).collect()
    }
}
