//! A project's records go where its folder goes, and to no other folder.

use serde_json::json;

use super::{REBUILD, VERIFY, json_in, run_in, with_mounts};
use crate::agents::model::{Model, call, text};
use crate::agents::scene::{Gate, LIBRARY, scene, wait_until};
use crate::bench::{Bench, Ran, assert_contains, column};

/// The project in `old` has an annotation, a saved check, and a task that a cap stopped with a patch pending.
fn project(declared: bool) -> (Bench, Model) {
    let (bench, model) = scene(|request| match request.turn() {
        0 => call("shell", json!({"command": "echo 1 > first"})),
        1 => call("shell", json!({"command": "echo 2 > second"})),
        _ => text("Changed."),
    });
    bench.write("old/mine.c", REBUILD);
    bench.shell(&format!("mv {LIBRARY} old"));
    if declared {
        bench.write("old/reprove.toml", "format = 1\n");
    }
    json_in(&bench, "old", &["annotate", LIBRARY, "invert_bytes", "--name", "flip"], 0);
    json_in(&bench, "old", &[&VERIFY[..], &["--count", "2000", "--save", "scramble"]].concat(), 0);
    json_in(&bench, "old", &["run", LIBRARY, "Change it.", "--into", "out", "--max-turns", "1"], 3);
    (bench, model)
}

#[track_caller]
fn assert_has_all(bench: &Bench, folder: &str) {
    assert_contains(json_in(bench, folder, &["evidence", "list"], 0), "flip");
    assert_contains(json_in(bench, folder, &["functions", LIBRARY], 0), "flip");
    assert_eq!(json_in(bench, folder, &["status"], 0)["counts"], json!({"verified": 1}));
    json_in(bench, folder, &["patch", "apply"], 0);
    json_in(bench, folder, &["resume", "t1", "--max-turns", "9"], 3);
    json_in(bench, folder, &["patch", "apply"], 0);
    assert_eq!(bench.shell(&format!("cd '{folder}/out'; cat first second")), "1\n2\n");
}

#[track_caller]
fn assert_has_nothing(bench: &Bench, folder: &str) {
    for list in [&["evidence", "list"][..], &["tasks"], &["patch", "list"]] {
        assert_eq!(json_in(bench, folder, list, 0)["total"], 0, "{list:?}");
    }
}

#[test]
fn a_renamed_project_keeps_everything_and_a_new_folder_in_its_place_gets_nothing() {
    for declared in [true, false] {
        let (bench, _model) = project(declared);
        bench.shell(&format!("mv old new; mkdir old; cp new/{LIBRARY} old"));
        assert_has_nothing(&bench, "old");
        assert_eq!(json_in(&bench, "old", &["annotate", LIBRARY], 0)["total"], 0);
        assert_contains(run_in(&bench, "new", &["tasks"]).exits(0).stderr, "its records have come along");
        assert_has_all(&bench, "new");
        assert_eq!(bench.shell("ls -A old"), format!("{LIBRARY}\n"));
    }
}

#[test]
fn a_project_keeps_everything_on_another_file_system() {
    let (bench, _model) = project(false);
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let new = elsewhere.path().join("new").display().to_string();
    bench.shell(&format!("test $(stat -c %d old) != $(stat -c %d /dev/shm); mv old {new}"));
    assert_has_all(&bench, &new);
    assert!(!bench.path("old").exists());
}

#[test]
fn a_copy_starts_empty_says_so_and_can_adopt_the_records() {
    let (bench, _model) = project(true);
    bench.shell("cp -a old copy");
    assert_contains(run_in(&bench, "copy", &["tasks"]).exits(0).stderr, "`reprove project adopt p1` moves them here");
    assert_has_nothing(&bench, "copy");
    assert_eq!(json_in(&bench, "old", &["tasks"], 0)["total"], 1);

    json_in(&bench, "copy", &["annotate", LIBRARY, "invert_bytes", "--comment", "of the copy"], 0);
    bench.shell("rm -r old");
    let projects = json_in(&bench, "copy", &["project", "list"], 0)["projects"].take();
    assert_eq!([&projects[0]["present"], &projects[1]["current"]], [false, true]);
    json_in(&bench, "copy", &["project", "adopt", "p1"], 0);
    assert_contains(json_in(&bench, "copy", &["annotate", LIBRARY], 0), "of the copy");
    assert_has_all(&bench, "copy");
    assert_eq!(json_in(&bench, "copy", &["project", "adopt", "p1"], 2)["error"]["code"], "unknown_project");
}

#[test]
fn looking_at_a_backup_does_not_take_the_records_of_a_renamed_original() {
    let (bench, _model) = project(true);
    bench.shell("cp -a old backup; mv old new");
    json_in(&bench, "backup", &["status"], 0);
    assert_has_all(&bench, "new");
    assert_eq!(json_in(&bench, "backup", &["tasks"], 0)["total"], 0);
}

#[test]
fn a_clone_carries_no_mark_and_no_link_leads_to_one() {
    let (bench, _model) = project(true);
    bench.shell(
        "cd old; git init -q; git add -A; git -c user.name=a -c user.email=a@example.org commit -qm all; cd ..
         git clone -q old clone; test ! -e clone/.reprove
         mv old hidden; mkdir -p linked inner/.reprove forged
         ln -s ../hidden/.reprove linked; ln -s $PWD/hidden/.reprove/* inner/.reprove
         cp -r hidden/.reprove forged; sed -i 's/.$/x/' forged/.reprove/*",
    );
    let marks = bench.shell("ls hidden/.reprove");
    for folder in ["clone", "linked", "inner", "forged"] {
        assert_has_nothing(&bench, folder);
    }
    json_in(&bench, "linked", &["annotate", "libz.so.1", "adler32", "--comment", "mine"], 0);
    assert_eq!(bench.shell("ls hidden/.reprove"), marks);
    // `git clean -x` takes the mark, and the next command puts it back.
    bench.shell("cd hidden; git clean -qxdf");
    assert_has_all(&bench, "hidden");
    assert_eq!(bench.shell("ls hidden/.reprove"), marks);
}

#[test]
fn a_folder_that_was_only_read_in_is_not_written_to_and_its_inode_is_not_inherited() {
    let bench = Bench::new();
    bench.shell("mkdir old");
    json_in(&bench, "old", &["inspect", "libz.so.1"], 0);
    assert_eq!(bench.shell("ls -A old; mv old new"), "");
    assert_eq!(json_in(&bench, "new", &["evidence", "list"], 0)["total"], 1);
    // On ext4 the second has the inode's number of the first.
    bench.shell("rmdir new; mkdir new");
    assert_has_nothing(&bench, "new");
}

#[test]
fn projects_work_and_move_where_nothing_can_be_written_and_on_an_overlay() {
    let said = with_mounts(
        &Bench::new(),
        "note() { (cd $1; reprove annotate libz.so.1 adler32 --comment kept >&2); }
         count() { (cd $1; reprove annotate libz.so.1 | tail -n 1); }
         mkdir real shown; mount --bind -o ro real shown; note shown; ls -A real
         umount shown; mv real renamed; count renamed; count shown
         mkdir -p layers merged; mount -t tmpfs none layers; mkdir -p layers/lower/old layers/upper layers/work
         mount -t overlay none -o lowerdir=layers/lower,upperdir=layers/upper,workdir=layers/work merged
         note merged/old; count merged/old; mv merged/old merged/new; mkdir merged/old; count merged/old; count merged/new",
    );
    assert_eq!(said.replace("annotated addresses: ", ""), "1\n0\n1\n0\n1\n");
}

#[test]
fn a_task_that_runs_while_its_folder_moves_offers_its_patch_in_the_new_one() {
    let moved = Gate::default();
    let held = moved.clone();
    let (bench, model) = scene(move |request| match request.turn() {
        0 => call("shell", json!({"command": "echo 1 > first"})),
        _ => {
            held.wait();
            text("Changed.")
        }
    });
    bench.shell("mkdir old");
    let mut run = bench.command(&["run", "libz.so.1", "Change it.", "--into", "out"]);
    run.current_dir(bench.path("old"));
    std::thread::scope(|scope| {
        let running = scope.spawn(|| Ran::from(run.output().unwrap()));
        wait_until("the model was asked again", || model.requests().len() > 1);
        bench.shell("mv old new");
        assert_eq!(column(&json_in(&bench, "new", &["tasks"], 0)["tasks"], "status"), ["running"]);
        moved.open();
        running.join().unwrap().exits(3);
    });
    json_in(&bench, "new", &["patch", "apply"], 0);
    assert_eq!(bench.read("new/out/first"), "1\n");
    assert!(!bench.path("old").exists());
}

#[test]
fn a_project_that_is_forgotten_leaves_nothing_in_the_data_folder() {
    let (bench, _model) = project(false);
    let removed = bench.json(&["project", "forget", "p1"], 0)["removed"].take();
    assert_eq!([&removed["tasks"], &removed["verdicts"]], [1, 1]);
    assert_eq!(bench.json(&["project", "list"], 0)["total"], 0);
    assert_eq!(bench.shell("cd ../home; find annotations blobs tasks -type f"), "");
    assert_has_nothing(&bench, "old");
}
