//! Archives made by their own tools, nested; and the limits on them.

use serde_json::json;

use super::*;
use crate::bench::assert_contains;

fn with_tree() -> Bench {
    let bench = Bench::new();
    bench.write("tree/lib/greet.js", "exports.greet = function greet() { return 'hello'; };\n");
    bench.write("tree/naïve!.txt", "one\ntwo\n");
    bench.write("square.c", "int square(int x) { return x * x; }");
    bench.shell("cc -O1 -shared square.c -o tree/lib/libsquare.so");
    bench
}

/// Runs Python with `z` as a new zip file and `t` as a new tar file.
fn craft(bench: &Bench, script: &str) {
    bench.write("craft.py", format!("import io, tarfile, zipfile\nwith zipfile.ZipFile('made.zip', 'w', 8) as z, tarfile.open('made.tar', 'w') as t:\n    {script}\n"));
    bench.shell("python3 craft.py");
}

#[test]
fn each_kind_of_archive_lists_reads_and_extracts_the_same_tree() {
    let bench = with_tree();
    bench.shell(
        "cd tree; zip -qr ../a.zip .; for end in tar tar.gz tar.xz tar.zst tar.bz2; do tar -caf ../a.$end .; done; \
         cp ../a.tar.gz ../nameless",
    );
    for archive in ["tree", "a.zip", "a.tar", "a.tar.gz", "a.tar.xz", "a.tar.zst", "a.tar.bz2", "nameless"] {
        let members = list(&bench, archive, "members");
        assert_eq!(column(&members, "name"), ["lib/greet.js", "lib/libsquare.so", "naïve!.txt"], "{archive}");
        assert_eq!(column(&members, "format"), ["javascript", "native", "data"]);
        assert_eq!(bench.json(&["read", archive, "naïve!.txt:2"], 0)["text"], "two\n");
        bench.json(&["extract", archive, "out"], 0);
        bench.shell("diff -r tree out; test -x out/lib/libsquare.so; test ! -x out/lib/greet.js; rm -r out");
    }
}

#[test]
fn members_are_reached_through_nested_packages() {
    let bench = with_tree();
    bench.write(
        "deb/DEBIAN/control",
        "Package: shapes\nVersion: 2.1\nArchitecture: all\nMaintainer: none\nDescription: x\n",
    );
    bench.write("tree/shapes.nuspec", "<package><metadata><id>Shapes</id><version>3.0</version></metadata></package>");
    let plist = "<plist><dict><key>CFBundleExecutable</key><string>run</string><key>CFBundleIdentifier</key>\
        <string>example.shapes</string></dict></plist>";
    bench.write("Shapes.app/Contents/Info.plist", plist);
    bench.shell(
        "(cd tree; zip -qr ../deb/s.nupkg .); ln -s s.nupkg deb/latest; dpkg-deb -b deb Shapes.app/Contents/s.deb",
    );
    let app = bench.json(&["inspect", "Shapes.app"], 0);
    assert_eq!((&app["format"], &app["start_at"][0]["name"]), (&json!("app"), &json!("Contents/MacOS/run")));
    assert_eq!(column(&app["packages"]["first"], "name"), ["example.shapes", "shapes", "Shapes"]);
    assert_eq!(dossier(&bench, "Shapes.app", "greet")["id"], "Contents/s.deb!s.nupkg!lib/greet.js:1:17");
    let library = "Shapes.app/Contents/s.deb!s.nupkg!lib/libsquare.so";
    let inner = bench.json(&["inspect", library], 0);
    assert_eq!(
        (&inner["format"], &inner["sha256"]),
        (&json!("elf"), &json!(bench.shell("sha256sum tree/lib/*.so")[..64]))
    );
    assert_eq!(bench.json(&["inspect", "Shapes.app!Contents/s.deb!latest"], 0)["format"], "nupkg");
    bench.write("mine.c", "int square(int x) { return (unsigned)x * x; }");
    let check = ["--function", "square", "--rebuild", "mine.c", "--signature", "int square(int x)", "--count", "2000"];
    bench.json(&[&["verify", "--original", library], &check[..]].concat(), 0);
    assert_contains(&bench.json(&["functions", "Shapes.app"], 0)["limitations"], "s.nupkg!lib/libsquare.so");
    bench.shell("echo changes | gzip > tree/log.gz");
    assert_eq!(bench.json(&["read", "tree", "log.gz"], 0)["text"], "changes\n");
    let missing = refusal(&bench, &["inspect", "Shapes.app/Contents/s.deb!s.nupkg!greet.js"], "unknown_member");
    assert_contains(missing, "did you mean s.deb!s.nupkg!lib/greet.js?");
}

#[test]
fn extract_writes_nothing_outside_its_folder_and_over_no_file() {
    let bench = Bench::new();
    let outside = bench.path("absolute").display().to_string();
    craft(
        &bench,
        &format!(
            "for name in ['kept', '../up', 'a/../../up', '..\\\\up', '{outside}', 'link/through']:
        z.writestr(zipfile.ZipInfo(name), 'x')
        if name == 'link/through':
            link = tarfile.TarInfo('link'); link.type, link.linkname = tarfile.SYMTYPE, '..'; t.addfile(link)
        entry = tarfile.TarInfo(name); entry.size = 1; t.addfile(entry, io.BytesIO(b'x'))"
        ),
    );
    for (archive, skipped) in [("made.zip", 3), ("made.tar", 5)] {
        let done = bench.json(&["extract", archive, "--into", "deep/out"], 3);
        assert_eq!(
            (&done["files"], &done["total_skipped"]),
            (&json!(["kept", "link/through"]), &json!(skipped)),
            "{done}"
        );
        let written = bench.shell("find . ! -type d ! -name 'made.*' ! -name craft.py | sort");
        assert_eq!(written, "./deep/out/kept\n./deep/out/link/through\n");
        assert_contains(refusal(&bench, &["extract", archive, "deep/out"], "unwritable_file"), "it is not empty");
        bench.shell("rm -r deep");
    }
}

#[test]
fn a_folders_links_are_not_followed() {
    let bench = with_tree();
    bench.write("private.js", "function secret() {}");
    bench.shell("ln -s ../private.js tree/leak.js; ln -s .. tree/up");
    assert_eq!(bench.json(&["functions", "tree", "--match", "secret"], 0)["total"], 0);
    for member in ["tree!leak.js", "tree!up/private.js", "tree!../private.js"] {
        refusal(&bench, &["read", member], "unknown_member");
    }
}

#[test]
fn archives_past_the_limits_are_refused_before_they_are_expanded() {
    let bench = Bench::new();
    // The sizes are only declared, so reading on would fail in another way.
    craft(
        &bench,
        "for name in 'abc':
        z.writestr(name, 'x'); z.getinfo(name).file_size = 1 << 30
    entry = tarfile.TarInfo('a'); entry.size = 3 << 30; t.fileobj.write(entry.tobuf())",
    );
    assert_contains(refusal(&bench, &["inspect", "made.zip"], "too_large"), "limit of 2 GiB");
    assert_contains(refusal(&bench, &["extract", "made.tar", "out"], "too_large"), "limit of 1 GiB");
    assert!(!bench.path("out").exists());
    let names: Vec<_> = (0..200_001).map(|name| format!(r#""{name}":{{"size":0,"offset":"0"}}"#)).collect();
    let header = format!(r#"{{"files":{{{}}}}}"#, names.join(","));
    let sizes = [4, header.len() + 8, header.len() + 4, header.len()].map(|size| (size as u32).to_le_bytes());
    bench.write("many.asar", [sizes.as_flattened(), header.as_bytes()].concat());
    assert_contains(refusal(&bench, &["inspect", "many.asar"], "too_large"), "limit of 200000 entries");
    bench.shell("echo x > 0.zip; for n in 1 2 3 4 5 6 7 8 9; do zip -q $n.zip $((n - 1)).zip; done");
    assert_eq!(bench.json(&["inspect", "8.zip"], 0)["members"]["total"], 8);
    assert_contains(refusal(&bench, &["inspect", "9.zip"], "too_large"), "limit of 8 deep");
}
