//! Debian's framework-res.apk against apktool, and an app built with aapt and dx.

use serde_json::json;

use super::*;
use crate::bench::assert_contains;

const FRAMEWORK: &str = "/usr/share/android-framework-res/framework-res.apk";
const MANIFEST: &str = r#"<manifest xmlns:android="http://schemas.android.com/apk/res/android" package="example.vault">
  <uses-permission android:name="android.permission.INTERNET"/>
  <application android:label="@string/title">
    <activity android:name=".Main"><intent-filter>
      <action android:name="android.intent.action.MAIN"/><category android:name="android.intent.category.LAUNCHER"/>
    </intent-filter></activity>
    <service android:name=".Sync"/>
  </application>
</manifest>"#;

#[test]
fn the_framework_has_what_apktool_finds() {
    let bench = Bench::new();
    // Without its pictures, which apktool would spend a minute on.
    bench.shell(&format!(
        "unzip -q {FRAMEWORK} AndroidManifest.xml resources.arsc; zip -q bare.apk AndroidManifest.xml resources.arsc; \
         HOME=$PWD apktool --quiet decode --frame-path frames bare.apk 2>/dev/null"
    ));
    let app = bench.json(&["inspect", FRAMEWORK], 0);
    let elements = |tags: &str| count(&bench, &format!("grep -E '<({tags}) ' bare/AndroidManifest.xml"));
    assert_eq!(app["permissions"]["total"], elements("permission|uses-permission"));
    assert_eq!(app["components"]["total"], elements("activity|activity-alias|service|receiver|provider"));
    assert_eq!(
        app["resources"]["total"],
        count(&bench, "grep '<public ' bare/res/values/public.xml | grep -v APKTOOL_DUMMY")
    );
    assert_eq!(app["members"]["total"], count(&bench, &format!("unzip -Z1 {FRAMEWORK} | grep -v /$")));
    assert_eq!(app["packages"]["first"][0]["label"], "Android System");
}

fn vault(bench: &Bench, comparison: &str, name: &str) {
    bench.write("AndroidManifest.xml", MANIFEST);
    bench.write("res/values/strings.xml", r#"<resources><string name="title">Secret Vault</string></resources>"#);
    let main = "package example.vault; public class Main { boolean open(int pin) { return new Lock().check(pin); } }";
    let lock = format!(
        "package example.vault; class Base {{ boolean check(int pin) {{ return Lock.mix_in(pin) {comparison} 4711; }} }} \
         class Lock extends Base {{ static native int mix_in(int pin); static native void wipe(); }}"
    );
    bench.write("Main.java", main);
    bench.write("Lock.java", lock);
    bench.write(
        "vault.c",
        "int Java_example_vault_Lock_mix_1in(void *env, void *class, int pin) { return pin ^ 0x5a5a; }",
    );
    build(
        bench,
        &format!(
            "javac --release 7 -nowarn -d classes Main.java Lock.java 2>/dev/null; mkdir -p lib/arm64-v8a; cd classes; \
             dx --output=../classes.dex example/vault/Main.class; dx --output=../classes2.dex example/vault/[LB]*.class; cd ..; \
             clang --target=aarch64-linux-android -O1 -shared -nostdlib -fuse-ld=lld vault.c -o lib/arm64-v8a/libvault.so; \
             aapt package -M AndroidManifest.xml -S res -I {FRAMEWORK} -F {name}; zip -qr {name} classes*.dex lib"
        ),
    );
}

#[test]
fn an_app_is_followed_from_its_manifest_through_two_dex_files_into_its_library() {
    let bench = with_only(&[]);
    vault(&bench, "==", "vault.apk");
    let app = bench.json(&["inspect", "vault.apk"], 0);
    assert_eq!((&app["format"], &app["start_at"][0]["name"]), (&json!("apk"), &json!("example.vault.Main")));
    assert_eq!(app["packages"]["first"][0]["label"], "Secret Vault");
    assert_eq!(app["permissions"]["first"], json!([{"name": "android.permission.INTERNET", "kind": "requested"}]));
    assert_eq!(row(&app["components"]["first"], "example.vault.Main")["exported"], true);
    assert_eq!(row(&app["components"]["first"], "example.vault.Sync")["exported"], false);
    assert_contains(
        &bench.json(&["read", "vault.apk", "AndroidManifest.xml"], 0)["text"],
        "android:label=\\\"@string/title",
    );
    assert_eq!(bench.json(&["search", "vault.apk", "--text", "Secret"], 0)["matches"][0]["place"], "string/title");
    assert_eq!(bench.json(&["strings", "vault.apk", "--match", "Secret"], 0)["strings"][0]["place"], "string/title");
    assert_eq!(dossier(&bench, "vault.apk", "Lexample/vault/Main;->open(I)Z")["name"], "example.vault.Main.open");
    let path = bench.json(&["calls", "vault.apk", "Main.open", "--to", "mix_in"], 0)["path"].take();
    assert_eq!(path, json!(["example.vault.Main.open", "example.vault.Base.check", "example.vault.Lock.mix_in"]));
    assert_contains(source(&bench, "vault.apk", "Base.check"), "Lock.mix_in");
    let native = row(&app["jni"]["first"], "example.vault.Lock.mix_in(int):int");
    let library = format!("vault.apk!{}", native["libraries"][0].as_str().unwrap());
    assert_contains(source(&bench, &library, native["symbol"].as_str().unwrap()), "0x5a5a");
    assert_contains(&row(&app["jni"]["first"], "example.vault.Lock.wipe():void")["note"], "no library here exports");

    vault(&bench, "!=", "new.apk");
    let changes = bench.json(&["diff", "vault.apk", "new.apk"], 0);
    assert_eq!(
        (&changes["changed"], &changes["functions"][0]["new"]["name"]),
        (&json!(1), &json!("example.vault.Base.check"))
    );
    assert_eq!(changes["files"]["first"], json!([{"change": "changed", "name": "classes2.dex"}]));

    // JADX is not in Debian, so a script stands in for it.
    let jadx = "#!/bin/sh\nprintf 'class Base {\\n  boolean check(int pin) {\\n    // %s\\n  }\\n}\\n' \"$*\" > $5\n";
    bench.write("tools/jadx", jadx);
    bench.shell("chmod +x tools/jadx");
    assert_contains(
        source(&bench, "vault.apk", "Base.check"),
        "example.vault.Base --single-class-output out.java --rename-flags none in/0.dex in/1.dex",
    );
}
