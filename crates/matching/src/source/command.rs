//! The user's compiler command, and the words that are added to it.

use std::path::Path;

use miette::{Result, miette};

/// How one file is compiled. Paths are as the sandbox sees them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Recipe {
    /// A shell command.
    pub cc: String,
    /// More words for it, in the shell's syntax.
    pub flags: String,
    pub include: Vec<String>,
}

pub(super) const OBJECT: &str = "reprove-rebuild.obj";

fn quote(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn program(word: &str) -> String {
    word.rsplit(['/', '\\']).next().unwrap_or(word).to_lowercase().trim_end_matches(".exe").to_owned()
}

impl Recipe {
    fn words(&self) -> Vec<String> {
        shlex::split(&format!("{} {}", self.cc, self.flags)).unwrap_or_default()
    }

    /// Whether it takes Microsoft's options.
    fn is_cl(&self) -> bool {
        self.words().iter().any(|word| {
            ["cl", "icl", "--driver-mode=cl"].contains(&&*program(word)) || program(word).starts_with("clang-cl")
        })
    }

    /// Whether the user spelt out the whole command.
    fn is_whole(&self) -> bool {
        self.cc.contains("$OUT") || self.cc.contains("${OUT}")
    }

    fn values(&self, options: &[&str]) -> Vec<String> {
        let words = self.words();
        let value = |(at, word): (usize, &String)| {
            let rest = options.iter().find_map(|option| word.strip_prefix(option))?;
            if rest.is_empty() { words.get(at + 1).cloned() } else { Some(rest.to_owned()) }
        };
        words.iter().enumerate().filter_map(value).map(|value| value.replace('\\', "/")).collect()
    }

    /// The folders in which includes are looked for.
    pub(super) fn folders(&self) -> Vec<String> {
        [self.values(&["-I", "/I", "-iquote", "-isystem", "-idirafter"]), self.include.clone()].concat()
    }

    /// The headers that the command itself includes, and the files that it reads options from.
    pub(super) fn forced(&self) -> Vec<String> {
        self.values(&["-include", "-imacros", "/FI", "-FI", "@"])
    }

    pub(super) fn assembles(&self) -> bool {
        self.values(&["-x"]).iter().any(|language| language.starts_with("assembler"))
    }

    fn options(&self) -> String {
        let include: String = self.include.iter().map(|folder| format!(" {}", quote(&format!("-I{folder}")))).collect();
        format!("{}{include}", self.flags).trim().to_owned()
    }

    /// A script that compiles `$IN` to `$OUT`. Where they can be asked for, two more follow: one prints it
    /// preprocessed, and one compiles it with each datum in a section of its own.
    pub(super) fn scripts(&self) -> Vec<String> {
        if self.is_whole() {
            return vec![format!("FLAGS={}; {}", quote(&self.options().replace('\'', "")), self.cc)];
        }
        let start = format!("{} {}", self.cc, self.options());
        let output = if self.is_cl() { "\"-Fo$OUT\"" } else { "-o \"$OUT\"" };
        let apart = (!self.is_cl()).then(|| format!("{start} -fdata-sections -c \"$IN\" {output}"));
        [format!("{start} -c \"$IN\" {output}"), format!("{start} -E \"$IN\"")].into_iter().chain(apart).collect()
    }

    /// A script whose output changes when the compiler does: the size and date of each program in the command.
    pub(super) fn identity(&self) -> String {
        let words = shlex::split(&self.cc).unwrap_or_default();
        let programs: Vec<String> = words
            .iter()
            .filter(|word| !word.starts_with('-') && !word.contains(['=', '$']))
            .map(|word| quote(word))
            .collect();
        format!(
            "for word in {} as; do file=$(command -v -- \"$word\") || file=$word; \
             if [ -f \"$file\" ]; then stat -L -c '%n %s %Y' -- \"$file\"; fi; done",
            programs.join(" ")
        )
    }
}

/// Refuses a command that is more than a compiler and its options: with a shell, anyone could write any object.
pub fn check_plain(cc: &str) -> Result<()> {
    let mut words = cc.split_whitespace();
    let is_compiler = words.next().is_some_and(|first| {
        let name = first.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
        let is_known = ["cc", "c++", "gcc", "g++", "clang", "clang++", "clang-cl"]
            .iter()
            .any(|known| name == *known || name.ends_with(&format!("-{known}")));
        is_known && Path::new(first).components().count() == 1
    });
    let is_option = |word: &str| {
        let allowed = [
            "-O",
            "-f",
            "-m",
            "-D",
            "-U",
            "-I",
            "-std=",
            "-g",
            "-W",
            "-w",
            "--target=",
            "-pthread",
            "/O",
            "/G",
            "/D",
            "/EH",
            "/M",
        ];
        allowed.iter().any(|start| word.starts_with(start))
            && !["-fplugin", "-fpass", "-Wa,", "-Wp,", "-wrapper", "-mllvm"].iter().any(|start| word.starts_with(start))
    };
    if is_compiler && words.all(is_option) && cc.chars().all(|c| c.is_ascii_alphanumeric() || " _+-=.,/:".contains(c)) {
        return Ok(());
    }
    let help = "give one such as `gcc -O2 -fPIC`, or leave it out; the user can put any command in reprove.toml";
    Err(miette!(code = "bad_input", help = help, "{cc:?} is more than a compiler and its options"))
}
