//! File formats: a reader and writer of bzip2 against Debian's, which is a thin program over libbz2.

use serde_json::json;

use super::{number, run, write_with};
use crate::bench::{Bench, assert_contains};

const BZ: &str = include_str!("../../../../../examples/formats/bz.c");
const READ: &str = "verify --original bzip2 --rebuild bz.c --args -d --seed 1";
const SAMPLES: &str = "--samples packed --library libbz2.so.1.0 --loose-rejects";
const WRITE: &str = "verify --original bzip2 --rebuild bz.c --args -z --round-trip -d --samples plain --seed 1";

fn bench() -> Bench {
    let bench = Bench::new();
    bench.write("bz.c", BZ);
    bench.write("plain/words", "the quick brown fox jumps over the lazy dog\n");
    bench.write("plain/runs", "a".repeat(40) + "bbbcc");
    bench.write("plain/source", &BZ[..900]);
    bench.shell("mkdir packed; for file in $(ls plain); do bzip2 < plain/$file > packed/$file.bz2; done");
    bench
}

#[test]
fn a_right_reader_shows_no_difference_and_the_library_is_measured() {
    let bench = bench();
    let result = run(&bench, &format!("{READ} {SAMPLES} --count 60 --save bz"), 3);
    assert_eq!((&result["cases"], &result["counterexample"]), (&json!(60), &json!(null)));
    // The program's own file has some 60 ways on this path.
    assert!(number(&result, "/coverage/taken") > 250 && number(&result, "/planted/caught") > 10, "{result}");
    assert_contains(&result["blind_spots"], "libbz2.so.1.0 0x");
    assert_contains(bench.read("checks/bz.toml"), "samples = \"packed\"\nlibrary = [\"libbz2.so.1.0\"]");

    let standing = || run(&bench, "status", 0)["checks"][0].take();
    bench.shell("mv packed/runs.bz2 packed/renamed; touch packed/.DS_Store");
    assert_eq!(standing()["state"], "weak");
    bench.shell("echo more | bzip2 > packed/more");
    assert_eq!(standing()["reason"], "the samples changed");
    write_with(&bench, "bz.c", BZ, "same == 4 ? last[at] : 1", "same == 4 ? last[at] & 31 : 1");
    assert_eq!(run(&bench, "recheck", 1)["checks"][0]["state"], "differs");
}

#[test]
fn subtly_wrong_readers_are_caught_by_mutated_samples() {
    let bench = bench();
    for (piece, with) in [
        ("need(get(32) == crc);", "get(32);"),
        ("level > 9)", "level > 10)"),
        ("for (int streams = 0;; streams++", "for (int streams = 0; streams < 1; streams++"),
        ("return need(streams > 0);", "return need(0);"),
    ] {
        write_with(&bench, "bz.c", BZ, piece, with);
        let result = run(&bench, &format!("{READ} --samples packed --loose-rejects --count 20000"), 1);
        assert!(number(&result, "/cases") > 3, "the samples as they are do not show {with}");
    }
}

#[test]
fn an_original_that_rejects_nearly_every_input_is_said_to() {
    let bench = Bench::new();
    bench.write("reads.sh", "#!/bin/sh\n[ \"$(head -c 5 | tr -d '\\0')\" = MAGIC ] && echo fine");
    bench.write("mine.sh", "#!/bin/sh\nexit 1");
    let result = run(&bench, "verify --original ./reads.sh --rebuild mine.sh --seed 1 --count 36", 3);
    assert_contains(&result["blind_spots"], "rejected nearly every input");
    bench.write("samples/one", "MAGIC and more");
    run(&bench, "verify --original ./reads.sh --rebuild mine.sh --samples samples --no-generate", 1);
}

#[test]
fn a_writer_of_other_bytes_passes_a_round_trip_and_no_plain_comparison() {
    let bench = bench();
    run(&bench, "verify --original bzip2 --rebuild bz.c --args -z --seed 1 --count 12", 1);
    let result = run(&bench, &format!("{WRITE} --count 60"), 3);
    assert_eq!(result["cases"], 60);
    assert_contains(&result["blind_spots"], "only what was read back");
    assert_contains(&result["blind_spots"], "also loads libbz2.so.1.0");
}

#[test]
fn a_round_trip_says_who_could_not_read_whom() {
    let bench = bench();
    for (piece, with, when) in [
        // Wrong alike in its writer and its reader, so that it agrees with itself.
        ("0x04c11db7", "0x04c11db6", "the original read what the rebuild wrote"),
        ("(all << 1 | all >> 31)", "all", "the original read what the rebuild wrote"),
        ("run < 255;", "run < 260;", "the original read what the rebuild wrote"),
        ("groups <= 6", "groups <= 2", "the rebuild read what the original wrote"),
    ] {
        write_with(&bench, "bz.c", BZ, piece, with);
        assert_eq!(run(&bench, &format!("{WRITE} --count 3000"), 1)["counterexample"]["rebuild"]["when"], when);
    }
}

#[test]
fn a_rebuild_may_not_borrow_a_named_library() {
    let bench = bench();
    let refusal = |rebuild: &str| {
        let line = format!("verify --original bzip2 --args -d {SAMPLES} --no-generate --rebuild {rebuild}");
        run(&bench, &line, 2)["error"]["message"].take()
    };
    bench.write("wraps.py", "import bz2, sys\nsys.stdout.buffer.write(bz2.decompress(sys.stdin.buffer.read()))");
    assert_contains(refusal("wraps.py"), "loads or starts the original");
    bench.write("links.c", "const char *BZ2_bzlibVersion(void); int main(void) { return !BZ2_bzlibVersion(); }");
    let unnamed = "verify --original bzip2 --args -d --count 1 --mask '(?stderr)' --rebuild thin.c \
         --build 'cc thin.c -l:libbz2.so.1.0 -o $OUT'";
    bench.write("thin.c", "const char *BZ2_bzlibVersion(void); int main(void) { return BZ2_bzlibVersion() ? 2 : 0; }");
    assert_contains(&run(&bench, unnamed, 3)["blind_spots"], "both sides load libbz2.so.1.0");
    assert_contains(refusal("links.c --build 'cc links.c -l:libbz2.so.1.0 -o $OUT'"), "links libbz2.so.1.0");
}

#[test]
fn mistakes_in_the_flags_are_named() {
    let bench = bench();
    bench.shell("mkdir empty");
    for (flags, said) in [
        ("--samples empty", "0 plain files"),
        ("--samples nowhere", "cannot read nowhere"),
        ("--library libz.so.1 --count 1", "does not load"),
        ("--round-trip '{text}'", "no hole but"),
        ("--samples packed --function main", "for whole programs"),
    ] {
        assert_contains(&run(&bench, &format!("{READ} {flags}"), 2)["error"]["message"], said);
    }
}
