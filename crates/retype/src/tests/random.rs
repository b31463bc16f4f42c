//! Random functions in exact C give the same results, and leave the same memory, once they are typed.

use std::process::Command;

use fastrand::Rng;

use super::{locate, setting, typed};
use crate::{Manner, Name, Program, Sources};

const KINDS: [&str; 8] = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"];
const FUNCTIONS: usize = 150;
const VARIABLES: usize = 4;

struct Writer {
    random: Rng,
    labels: usize,
}

impl Writer {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.random.usize(..choices.len())]
    }

    fn number(&mut self) -> String {
        let edges =
            ["0", "1", "3", "0x7f", "0x80", "0xff", "0x8000", "0xffff", "0x7fffffff", "0x80000000u", "0xffffffffu"];
        let wide = [
            "0xfffffffdu",
            "0xffffffffull",
            "0x100000000ull",
            "0x8000000000000000ull",
            "0xfffffffffffffff8ull",
            "-1",
            "-5ll",
        ];
        format!("({})", self.pick(&[&edges[..], &wide].concat()))
    }

    /// Within the first 256 bytes of the first parameter.
    fn place(&mut self, depth: usize) -> String {
        let kind = self.pick(&KINDS);
        let size = kind[1..].parse::<usize>().unwrap() / 8;
        let offset = self.random.usize(..64) / size * size;
        if depth > 0 && self.random.u8(..4) == 0 {
            return format!(
                "*({kind} *)(param_1 + {offset}ull + ((u64){} & 15ull) * {size}ull)",
                self.value(depth - 1)
            );
        }
        format!("*({kind} *)(param_1 + {offset}ull)")
    }

    fn value(&mut self, depth: usize) -> String {
        let Some(inner) = depth.checked_sub(1) else {
            return match self.random.u8(..5) {
                0 => self.number(),
                1 => format!("({})", self.place(0)),
                2 => "param_2".into(),
                _ => format!("uVar{}", self.random.usize(..VARIABLES)),
            };
        };
        let [a, b] = [self.value(inner), self.value(self.random.clone().usize(..=inner))];
        let kind = self.pick(&KINDS);
        let wide = self.pick(&KINDS[4..]);
        match self.random.u8(..12) {
            0..=2 => format!("(({kind}){a})"),
            3..=5 => format!("({a} {} {b})", self.pick(&["+", "-", "*", "&", "|", "^"])),
            6 => format!("({a} {} {b})", self.pick(&["==", "!=", "<", "<=", "&&", "||"])),
            7 => format!("(({kind}){a} {} ({kind}){b})", self.pick(&["==", "<", "<="])),
            8 => {
                let bits = wide[1..].parse::<u8>().unwrap();
                let count = if self.random.bool() {
                    self.random.u8(..bits).to_string()
                } else {
                    format!("({b} & {})", bits - 1)
                };
                format!("(({wide}){a} {} {count})", self.pick(&["<<", ">>"]))
            }
            9 => format!("(({wide}){a} {} ({wide})(({b} & 0x7f) + 1))", self.pick(&["/", "%"])),
            10 => format!("({}({a}))", self.pick(&["-", "~", "!"])),
            _ => format!("({} ? {a} : ({}))", self.value(0), self.place(inner)),
        }
    }

    fn block(&mut self, depth: usize) -> String {
        let mut text = String::new();
        for _ in 0..self.random.usize(1..5) {
            let variable = self.random.usize(..VARIABLES);
            let size = self.random.usize(..4);
            let value = self.value(size);
            self.labels += 1;
            let label = self.labels;
            text += &match self.random.u8(..if depth == 0 { 5 } else { 9 }) {
                0..=2 => format!("uVar{variable} = {value};\n"),
                3 | 4 => format!("{} = {value};\n", self.place(1)),
                5 => format!("if ({value}) {{\n{}}}\nelse {{\n{}}}\n", self.block(depth - 1), self.block(depth - 1)),
                6 => format!(
                    "if ({} && (uVar{variable} = {value}, {})) {{\n{}}}\n",
                    self.value(1),
                    self.value(1),
                    self.block(0)
                ),
                7 => format!("if ({value}) goto at_{label};\n{}at_{label}:\n;\n", self.block(depth - 1)),
                _ => format!("do {{\n{}uVar9 = uVar9 + 1u;\n}} while ((uVar9 & 3u) != 0u);\n", self.block(0)),
            };
        }
        text
    }

    fn function(&mut self, number: usize) -> String {
        let mut text = format!("u64 f{number}(u64 param_1, u64 param_2)\n{{\nu32 uVar9 = 0;\n");
        for variable in 0..VARIABLES {
            text += &format!("{} uVar{variable} = 0;\n", self.pick(&KINDS));
        }
        text + &format!("{}return {};\n}}\n", self.block(2), self.value(3))
    }
}

/// Prints a digest for each function.
fn run(code: &str, flags: &str) -> Vec<String> {
    let mut text = String::from("#include <stdint.h>\n#include <stdio.h>\ntypedef uintptr_t uptr;\n");
    for kind in KINDS {
        let sign = if kind.starts_with('u') { "u" } else { "" };
        text += &format!("typedef {sign}int{}_t {kind} __attribute__((may_alias, aligned(1)));\n", &kind[1..]);
    }
    let list: String = (0..FUNCTIONS).map(|number| format!("f{number}, ")).collect();
    text += &format!(
        "{code}
        int main(void) {{
            void *all[] = {{{list}}};
            for (int f = 0; f < {FUNCTIONS}; f++) {{
                u64 state = f + 1, digest = 0;
                for (int round = 0; round < 200; round++) {{
                    u8 memory[256];
                    for (int i = 0; i < 256; i++) {{
                        state = state * 6364136223846793005u + 1442695040888963407u;
                        memory[i] = round % 4 == 0 ? -(state >> 63) : state >> 56;
                    }}
                    digest = digest * 31 + ((u64 (*)(void *, u64))all[f])(memory, (i64)state >> round % 64);
                    for (int i = 0; i < 256; i++) digest = digest * 31 + memory[i];
                }}
                printf(\"%lx\\n\", digest);
            }}
        }}"
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("all.c"), text).unwrap();
    let command = format!("cc -w -fwrapv -fno-strict-aliasing {flags} all.c && ./a.out");
    let ran = Command::new("sh").args(["-c", &command]).current_dir(folder.path()).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[test]
fn random_functions_do_the_same_when_typed() {
    let rounds = std::env::var("REPROVE_ROUNDS").map_or(2, |rounds| rounds.parse().unwrap());
    for seed in 0..rounds {
        let mut writer = Writer { random: Rng::with_seed(seed), labels: 0 };
        let exact: Vec<_> = (0..FUNCTIONS).map(|number| writer.function(number)).collect();
        let texts: Vec<_> = exact.iter().map(String::as_str).collect();
        // The indexes here run over other fields, which a bold array does not allow for.
        let (manner, flags) = if seed % 2 == 0 { (Manner::Plain, "-O1") } else { (Manner::Bold, "-O0") };
        let (program, functions) = typed(setting(&texts), &texts, manner);
        let expected = run(&exact.concat(), "-O0");
        assert_eq!(expected.len(), FUNCTIONS);
        let found = run(&(program.records() + &functions), flags);
        for (number, typed) in functions.split_inclusive("\n}\n").enumerate() {
            assert_eq!(found[number], expected[number], "seed {seed}:\n{}\n{typed}", exact[number]);
        }
    }
}

#[test]
fn mangled_functions_are_typed_or_refused_without_a_panic() {
    let mut writer = Writer { random: Rng::with_seed(7), labels: 0 };
    let mut refused = 0;
    for _ in 0..200 {
        let whole = writer.function(0);
        let mut words: Vec<_> = whole.split_inclusive([' ', '(', ')', '\n']).collect();
        for _ in 0..writer.random.usize(1..4) {
            let [a, b] = [(); 2].map(|()| writer.random.usize(6..words.len()));
            let odd =
                ["(f64)", "(u128)", "*(f32 *)", "data_1008 + ", "&", "0x7fffffffffffffffull * ", "puts(", "frame "];
            words[a] = if writer.random.bool() { words[b] } else { writer.pick(&odd) };
        }
        let text = words.concat();
        let mut program = Program::infer(setting(&[&whole]), &locate, [(text.as_str(), Manner::Bold)]);
        refused += usize::from(program.function(&locate, &text, Manner::Bold).is_err());
        let mut sources = Sources { header: program.records(), files: [("a.c".to_owned(), text)].into() };
        sources.rename(&[(Name::read("struct constants"), "other".to_owned())].into()).unwrap();
    }
    assert!((1..200).contains(&refused), "{refused}");
}
