//! Arch, Fedora and Nix keep things in other places than Debian. Each test moves the real programs there.

use crate::agents::scene::{LIBRARY, SIGNATURE, compile};
use crate::bench::{Bench, assert_contains};

/// Makes a new root with all that the old one has. Changes to /etc and /usr, and new folders, are kept in memory.
const NEW_ROOT: &str = r#"mount --make-rprivate /
mount -t tmpfs -o mode=755 none /mnt
cd /mnt
for entry in /*; do
    case $entry in
    /mnt | /nix) ;;
    /etc | /usr)
        mkdir -p ".$entry" "changes$entry" "scratch$entry"
        mount -t overlay -o "lowerdir=$entry,upperdir=/mnt/changes$entry,workdir=/mnt/scratch$entry" none ".$entry" ;;
    *) if [ -L "$entry" ]; then cp -P "$entry" .; elif [ -d "$entry" ]; then mkdir ".$entry"; mount --rbind "$entry" ".$entry"; fi ;;
    esac
done
mkdir old
pivot_root . old"#;

/// Runs `test` on a system that it may rearrange, and that nothing else sees. That takes root.
fn on_a_copy_of_the_system(test: impl FnOnce(Bench) + Send + 'static) {
    let apart = std::thread::spawn(move || {
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).unwrap();
        let bench = Bench::new();
        bench.shell(NEW_ROOT);
        test(bench);
    });
    apart.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

const DIGEST: &str = r#"class Digest { public static void main(String[] all) throws Exception {
    System.out.print(java.security.MessageDigest.getInstance("SHA-256").getDigestLength());
    System.out.print(" " + new java.io.File(all[0]).exists());
} }"#;

#[test]
fn java_finds_its_security_settings_where_arch_and_fedora_keep_them_and_no_password() {
    for settings in ["/etc/java17-openjdk", "/etc/java/java-17-openjdk/java-17-openjdk-17.0.15.x86_64/conf"] {
        on_a_copy_of_the_system(move |bench| {
            bench.write("Digest.java", DIGEST);
            bench.write("META-INF/MANIFEST.MF", "Main-Class: Digest\n");
            let password = format!("{settings}/management/jmxremote.password");
            bench.shell(&format!(
                "javac Digest.java; zip -qr digest.jar META-INF Digest.class
                 conf=$(realpath /usr/bin/java | sed 's,bin/java$,conf,')
                 mkdir -p {settings}; cp -rL $conf/. {settings}; echo made-up >{password}
                 rm -r $conf; ln -s {settings} $conf"
            ));
            let seen = bench.json(&["observe", "digest.jar", "--seconds", "60", "--", &password], 0);
            assert_eq!(seen["stdout"], "32 false", "{seen}");
        });
    }
}

#[test]
fn a_program_in_the_nix_store_runs_and_is_kept_from_its_own_rebuild() {
    on_a_copy_of_the_system(|mut bench| {
        bench.write("greet.c", "#include <stdio.h>\nint main(void) { puts(\"hello\"); }");
        bench.shell(
            "store=/nix/store; mkdir -p $store/a-glibc $store/b-greet/bin $store/c-profile/bin
             cp /lib64/ld-linux-x86-64.so.2 $store/a-glibc/ld.so
             cc greet.c -Wl,--dynamic-linker=$store/a-glibc/ld.so -o $store/b-greet/bin/greet
             cp $store/b-greet/bin/greet .; ln -s $store/b-greet/bin/greet $store/c-profile/bin
             ln -s $store/c-profile profile",
        );
        bench.set("PATH", &format!("{}:/usr/bin:/bin", bench.path("profile/bin").display()));
        assert_eq!(bench.json(&["observe", "sh", "--", "-c", "greet"], 0)["stdout"], "hello\n");
        bench.write("wraps.sh", "#!/bin/sh\nexec greet");
        let refused = bench.json(&["verify", "--original", "./greet", "--rebuild", "wraps.sh", "--count", "3"], 2);
        assert_eq!(refused["error"]["code"], "shortcut", "{refused}");
    });
}

#[test]
fn the_systems_copy_in_lib64_is_kept_from_a_rebuild() {
    on_a_copy_of_the_system(|bench| {
        compile(&bench, 3);
        bench.shell(&format!("cp {LIBRARY} /usr/lib64/"));
        let source = format!(
            "#include <stdio.h>\n\
             unsigned scramble_word(unsigned x) {{\n\
             static FILE *copy; if (!copy) copy = fopen(\"/usr/lib64/{LIBRARY}\", \"r\"); return x * 3 + 7; }}"
        );
        bench.write("peeks.c", source);
        let check = ["verify", "--original", LIBRARY, "--function", "scramble_word", "--signature", SIGNATURE];
        let refused = bench.json(&[&check[..], &["--rebuild", "peeks.c", "--count", "50"]].concat(), 2);
        assert_eq!(refused["error"]["code"], "shortcut", "{refused}");
        assert_contains(&refused["error"]["message"], LIBRARY);
    });
}
