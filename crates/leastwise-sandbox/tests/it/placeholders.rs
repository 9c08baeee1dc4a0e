use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use leastwise_sandbox::Ending;

use crate::scene::{PATIENCE, Scene, as_each_user, eventually, names, this_test_again};

const CANNOT_CREATE: &str = "no 'echo x >.mcp.json'; no 'rmdir .mcp.json'; no 'mv .mcp.json m'
    no 'mkdir -p .agent && echo x >.agent/settings.json'; no 'mv .agent a'";

fn reserve(scene: &mut Scene) {
    scene.spec.reserved = scene.paths(&[".mcp.json", ".agent/settings.json", ".agent/hooks.json"]);
}

#[test]
fn reserved_names_cannot_be_created_and_leave_nothing() {
    as_each_user(|mut scene| {
        reserve(&mut scene);
        scene.bash(CANNOT_CREATE);
        assert_eq!(names(&scene.project), [""; 0]);

        scene.host("mkdir .agent");
        scene.bash(&format!("{CANNOT_CREATE}; touch .agent/notes"));
        assert_eq!(names(&scene.project.join(".agent")), ["notes"]);
    });
}

#[test]
fn whatever_stands_in_the_way_of_a_reserved_name_stays_there() {
    as_each_user(|mut scene| {
        reserve(&mut scene);
        scene.host("touch .agent; ln -s target .mcp.json; mkdir closed; chmod 555 closed");
        scene.spec.reserved.extend(scene.paths(&["closed/settings"]));
        scene.bash(
            "no 'rm .agent'; no 'rm .mcp.json'; no 'echo x >target'
            no 'chmod 755 closed && echo x >closed/settings'",
        );
        assert_eq!(names(&scene.project), [".agent", ".mcp.json", "closed"]);
    });
}

#[test]
fn a_placeholder_lasts_until_its_last_run_ends() {
    as_each_user(|mut scene| {
        reserve(&mut scene);
        let first = scene.pause_between("", CANNOT_CREATE);
        let second = scene.pause_between("", CANNOT_CREATE);
        first.finish();
        second.finish();
        assert_eq!(names(&scene.project), [""; 0]);
    });
}

#[test]
fn racing_runs_are_all_held_and_leave_nothing() {
    as_each_user(|mut scene| {
        reserve(&mut scene);
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..25).for_each(|_| scene.bash(CANNOT_CREATE)));
            }
        });
        assert_eq!(names(&scene.project), [""; 0]);
    });
}

#[test]
fn killing_the_caller_ends_the_tree_and_leaves_nothing() {
    if let Some(project) = std::env::var_os("CALLER_TO_KILL") {
        let mut scene = Scene::new();
        fs::remove_dir_all(&scene.outside).unwrap();
        scene.project = project.into();
        scene.spec.cwd.clone_from(&scene.project);
        scene.spec.writable = scene.paths(&["."]);
        reserve(&mut scene);
        let _waiting = scene.pause_between("exec 9>lock; flock 9; setsid sleep 600 &", "");
        println!("\nstarted");
        return std::thread::sleep(PATIENCE);
    }
    as_each_user(|scene| {
        let mut command = this_test_again();
        command.env("CALLER_TO_KILL", &scene.project).stdout(Stdio::piped());
        let mut caller = command.spawn().unwrap();
        let mut lines = BufReader::new(caller.stdout.take().unwrap()).lines();
        assert!(lines.any(|line| line.unwrap() == "started"));
        assert_eq!(names(&scene.project), [".agent", ".mcp.json", "lock"]);
        scene.host("no 'flock -n lock true'");

        caller.kill().and_then(|()| caller.wait()).unwrap();
        eventually("the placeholders go", || names(&scene.project) == ["lock"]);
        scene.host("flock -n lock true");
    });
}

#[test]
fn one_left_by_a_crash_goes_with_the_next_run() {
    as_each_user(|mut scene| {
        reserve(&mut scene);
        scene.host("mkdir -m 1755 .agent .mcp.json");
        scene.bash(CANNOT_CREATE);
        assert_eq!(names(&scene.project), [""; 0]);
    });
}

#[test]
fn one_that_the_user_fills_meanwhile_is_kept() {
    as_each_user(|mut scene| {
        reserve(&mut scene);
        let waiting = scene.pause_between("", CANNOT_CREATE);
        scene.host("echo mine >.agent/notes");
        waiting.finish();
        scene.host(r#"is "$(cat .agent/*)" mine; test ! -k .agent"#);
    });
}

#[test]
fn a_missing_writable_folder_is_kept_only_if_used() {
    as_each_user(|mut scene| {
        scene.spec.readable = scene.paths(&["."]);
        scene.spec.writable = scene.paths(&["target", "unused"]);
        scene.spec.reserved = scene.paths(&["unused/.mcp.json"]);
        scene.bash("mkdir -p target/debug; no 'touch other'; no 'echo x >unused/.mcp.json'");
        assert_eq!(names(&scene.project), ["target"]);
    });
}

#[test]
#[ignore = "needs git"]
fn git_does_not_notice_them() {
    as_each_user(|mut scene| {
        reserve(&mut scene);
        scene.bash(
            r#"git init -q; is "$(git status --porcelain)" ''; touch a; git add -A
            is "$(git status --porcelain)" 'A  a'; is "$(find . -name .git -prune -o -type f -print)" ./a"#,
        );
    });
}

#[test]
fn only_the_last_name_of_a_reserved_path_is_frozen() {
    as_each_user(|mut scene| {
        scene.spec.reserved = scene.paths(&["config/live/prod.yml", "unused/a/b"]);
        scene.bash(
            "echo x >config/dev.yml; mkdir config/more; no 'echo x >config/live/prod.yml'
            no 'mv config c'; no 'mv config/live config/l'; no 'rm -r unused'",
        );
        scene.host(r#"is "$(find * | sort | xargs)" 'config config/dev.yml config/more'; test ! -k config"#);
    });
}

#[test]
fn a_reserved_name_that_is_removed_from_outside_ends_the_run() {
    as_each_user(|mut scene| {
        reserve(&mut scene);
        for (before, removal) in
            [("", "rmdir .mcp.json"), ("", "rm -rf .agent"), ("touch .mcp.json", "rm .mcp.json")]
        {
            scene.host(before);
            let waiting = scene.pause_between("", "");
            scene.host(removal);
            assert_eq!(waiting.child.wait(Some(PATIENCE)).unwrap(), Ending::Exposed, "{removal}");
            assert_eq!(names(&scene.project), [""; 0]);
        }
    });
}

#[test]
fn a_missing_writable_folder_gets_its_parents() {
    as_each_user(|mut scene| {
        scene.spec.readable = scene.paths(&["."]);
        scene.spec.writable = scene.paths(&["build/gen", "build/unused", "other/unused"]);
        scene.bash("touch build/gen/a; no 'touch build/a'");
        scene.host(r#"is "$(find * | sort | xargs)" 'build build/gen build/gen/a'"#);
    });
}
