//! Debian's jars against javap, and DEX made from one against dexdump.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;
use crate::bench::assert_contains;

const LANG: &str = "/usr/share/java/commons-lang3.jar";
const CLI: &str = "/usr/share/java/commons-cli.jar";

/// How often each word is the first of an instruction, in the listings of some functions.
fn mnemonics(sources: &[String]) -> BTreeMap<String, usize> {
    let lines = sources.iter().flat_map(|source| source.lines()).filter(|line| line.starts_with("  "));
    tally(lines.filter_map(|line| line.split_whitespace().nth(1)).filter(|word| *word != "with"))
}

fn tally<'a>(words: impl Iterator<Item = &'a str>) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for word in words {
        *counts.entry(word.to_owned()).or_default() += 1;
    }
    counts
}

#[test]
fn a_jar_has_what_javap_finds() {
    let bench = with_only(&[]);
    bench.shell(&format!("unzip -q {LANG} -d classes; javap -p -s $(find classes -name '*.class') > javap.txt"));
    let app = bench.json(&["inspect", LANG], 0);
    assert_eq!(app["types"]["total"], count(&bench, "find classes -name '*.class'"));
    assert_eq!(app["functions"], count(&bench, "grep 'descriptor: (' javap.txt"));
    assert_eq!(app["fields"]["total"], count(&bench, "grep 'descriptor: [^(]' javap.txt"));
    let class = "classes/org/apache/commons/lang3/math/NumberUtils.class";
    let ids = column(&bench.json(&["functions", class, "--limit", "0"], 0)["functions"], "id");
    let ids: Vec<_> = ids.iter().map(String::as_str).collect();
    let shown = bench.json(&[&["decompile", class, "--limit", "0"], &ids[..]].concat(), 0);
    let theirs = bench.shell(&format!(
        r"javap -p -c {class} | sed -nE 's/^ +[0-9]+: ([a-z]\S*).*/\1/p' | sed -E 's/(load|store)_[0-3]/\1/'"
    ));
    assert_eq!(mnemonics(&column(&shown["functions"], "source")), tally(theirs.lines()));
    assert_contains(&shown["limitations"], "For Java, install procyon or jadx");
    let reverse = dossier(&bench, LANG, "StringUtils.reverseDelimited");
    assert_contains(&reverse["callees"], "org.apache.commons.lang3.ArrayUtils.reverse");
}

#[test]
fn procyon_gives_one_methods_java() {
    let bench = with_only(&["procyon"]);
    let shown = dossier(&bench, CLI, "Option$Builder.hasArg(boolean)");
    assert_eq!(shown["language"], "java", "{shown}");
    let text = shown["source"].as_str().unwrap();
    assert!(text.starts_with("public Builder hasArg(final boolean") && text.lines().count() < 6, "{text}");
}

#[test]
fn dex_made_from_a_jar_has_what_dexdump_finds() {
    let bench = with_only(&["procyon"]);
    build(&bench, &format!("dx --output=cli.dex {CLI}; dexdump -d cli.dex > dump.txt"));
    let app = bench.json(&["inspect", "cli.dex"], 0);
    assert_eq!(app["types"]["total"], count(&bench, "grep -a 'Class descriptor' dump.txt"));
    assert_eq!(app["functions"], count(&bench, "grep -a \"type  *: '(\" dump.txt"));
    assert_eq!(app["functions"], bench.json(&["inspect", CLI], 0)["functions"]);
    let ids = column(
        &bench.json(&["functions", "cli.dex", "--match", "HelpFormatter.(rtrim|findWrapPos|renderOptions)$"], 0)["functions"],
        "id",
    );
    assert_eq!(ids.len(), 3);
    for id in ids {
        let name = id.split('(').next().unwrap();
        let script = format!(
            r"sed -n '/\] {name}:/,/catches/p' dump.txt | sed -nE 's/.*\|([0-9a-f]{{4}}): (\S+).*/\1 \2/p' | grep -v -e -data -e nop"
        );
        let listed = bench.json(&["disassemble", "cli.dex", &id, "--limit", "0"], 0)["instructions"].take();
        let line = |one: &Value| {
            format!(
                "{:04x} {}",
                one["offset"].as_u64().unwrap(),
                one["text"].as_str().unwrap().split(' ').next().unwrap()
            )
        };
        let ours: Vec<_> = listed
            .as_array()
            .unwrap()
            .iter()
            .map(line)
            .filter(|line| !line.contains(" .") && !line.ends_with("nop"))
            .collect();
        assert_eq!(ours, bench.shell(&script).lines().collect::<Vec<_>>());
    }
    let calls = count(&bench, "grep -a 'invoke.*Util;.stripLeadingHyphens' dump.txt");
    assert_eq!(bench.json(&["xrefs", "cli.dex", "stripLeadingHyphens"], 0)["total"], calls);
    // The Java is checked by running it.
    let method = dossier(&bench, "cli.dex", "Util.stripLeadingHyphens");
    assert_eq!(method["language"], json!("java"));
    let main = "public static void main(String[] all) { for (String one : all) System.out.println(stripLeadingHyphens(one)); }";
    bench.write("Try.java", format!("class Try {{ {main} {} }}", method["source"].as_str().unwrap()));
    assert_eq!(bench.shell("java Try.java --a -b c ---d"), "a\nb\nc\n-d\n");
}
