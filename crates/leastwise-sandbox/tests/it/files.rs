use std::fs::{self, File};

use leastwise_sandbox::Ending;

use crate::scene::{NOBODY, Scene, as_each_user, names};

#[test]
fn only_what_is_granted_can_be_read_or_written() {
    as_each_user(|mut scene| {
        scene.host("mkdir ../docs; echo doc >../docs/a; echo key >../key; ln -s ../key link");
        scene.spec.readable = scene.paths(&["../docs"]);
        scene.bash(
            r#"is "$(cat ../docs/a)" doc; echo made >made; mkdir d; mv made d; ln d/made hard
            no 'cat ../key'; no 'cat link'; no 'echo x >link'; no 'echo x >../new'
            no 'echo x >../docs/a'; no 'rm ../docs/a'; no 'chmod 777 ../docs/a'; no 'touch ../docs/b'
            no 'ln ../docs/a alias'; no 'cat "/proc/1/root$PWD/../key"'"#,
        );
        scene.host(r#"is "$(cat d/made ../key ../docs/a | xargs)" 'made key doc'"#);
        assert_eq!(names(&scene.outside), ["docs", "key", "my project"]);
    });
}

#[test]
fn the_baseline_is_read_only_and_holds_no_secret() {
    as_each_user(|scene| {
        scene.bash(
            r#"test -r /etc/passwd; test ! -w /usr/bin; test ! -w /etc/passwd; test ! -w /
            for path in /etc/shadow /etc/ssh /etc/ssl/private /etc/sudoers /root /home /var/log; do
                no "test -e $path"
            done
            test ! -w /proc/sys/kernel/hostname
            is "$(ls /dev | xargs)" 'fd full null ptmx pts random shm stderr stdin stdout urandom zero'
            echo >/dev/null; is "$(head -c 3 /dev/urandom | wc -c)" 3; is "$(cat <(echo a))" a
            echo fine >/dev/stderr"#,
        );
    });
}

#[test]
fn temporary_folders_and_the_home_are_private() {
    as_each_user(|mut scene| {
        scene.host("echo key >../.netrc");
        scene.spec.home = Some(scene.outside.clone());
        scene.spec.home_files = vec![(".config/tool/settings".into(), "given".into())];
        let script = r#"no 'cat ~/.netrc'; is "$(cat ~/.config/tool/settings)" given
            for folder in "$TMPDIR" /var/tmp /dev/shm ~; do
                test ! -e "$folder/left-by-a-run"; touch "$folder/left-by-a-run"
            done"#;
        scene.bash(script);
        scene.bash(script);
        assert_eq!(names(&scene.outside), [".netrc", "my project"]);
    });
}

#[test]
fn hidden_files_stay_unreadable_whatever_is_tried() {
    as_each_user(|mut scene| {
        scene.host(
            "mkdir -p a/b keys; echo key | tee .env a/b/.env keys/id real >/dev/null
            ln -s real .env.link; ln -s .env alias; echo free >a/b/free",
        );
        scene.spec.hidden = scene.paths(&[".env", "a/b/.env", "keys", ".env.link", "absent"]);
        scene.spec.readable = scene.paths(&["keys/id"]);
        scene.bash(
            r#"for file in .env a/b/.env keys/id .env.link alias; do
                no "cat $file"; no "echo x >$file"; no "chmod 644 $file"
            done
            no 'ls keys'; no 'chmod 755 keys'; no 'mv .env e'; no 'rm .env'; no 'ln .env e && cat e'
            no 'mv keys k'; no 'mv a z'; no 'mv a/b a/z'; no 'umount .env'
            no 'unshare -rm true'
            ln a/b/free linked; cat real"#,
        );
        scene.host(r#"is "$(cat .env a/b/.env keys/id | xargs)" 'key key key'"#);
    });
}

#[test]
fn protected_files_cannot_be_replaced_by_any_route() {
    as_each_user(|mut scene| {
        scene.host(
            "mkdir -p .git/hooks shared; echo kept | tee .git/config shared/settings >/dev/null
            ln -s shared .agent",
        );
        scene.spec.read_only = scene.paths(&[".git/config", ".git/hooks", ".agent/settings"]);
        scene.spec.writable.extend(scene.paths(&[".git/hooks"]));
        scene.bash(
            r#"echo new >new
            for file in .git/config .agent/settings shared/settings; do
                is "$(cat $file)" kept
                no "echo x >>$file"; no "mv new $file"; no "rm $file"; no "ln $file alias"
                no "chmod 777 $file"; no "truncate -s0 $file"
            done
            no 'touch .git/hooks/pre-commit'; no 'mv .git old'; no 'mv .git/hooks h'
            no 'rm .agent'; no 'ln -sfn /tmp .agent'; no 'mv shared old'
            ln new .git/index; touch .agent/other"#,
        );
        scene.host(r#"is "$(cat .git/config .agent/settings | xargs)" 'kept kept'"#);
    });
}

#[test]
fn a_file_saved_anew_outside_is_covered_again() {
    as_each_user(|mut scene| {
        scene.host("echo 1 | tee .env policy");
        scene.spec.hidden = scene.paths(&[".env"]);
        scene.spec.read_only = scene.paths(&["policy"]);
        let after = r#"until [ ! -w policy ] && [ ! -f .env ]; do sleep 0.01; done
            no 'cat .env'; no 'echo x >policy'; is "$(cat policy)" 2"#;
        let waiting = scene.pause_between("", after);
        scene.host("sed -i s/1/2/ .env policy");
        waiting.finish();
    });
}

#[test]
fn grants_may_be_files_links_or_the_whole_tree() {
    as_each_user(|mut scene| {
        scene.host("mkdir ../real; ln -s real ../link; echo a >../real/a; echo b >b; touch log");
        scene.spec.readable = scene.paths(&["../link", "b", "absent"]);
        scene.spec.writable = scene.paths(&["log"]);
        scene.bash(r#"cat ../link/a b >>log; no 'echo x >b'; no 'touch c'"#);
        scene.host(r#"is "$(xargs <log)" 'a b'"#);

        scene.spec.readable = vec!["/".into()];
        scene.bash("test -d /var/log; test ! -w /var/log; touch $TMPDIR/a; echo c >>log");
    });
}

#[test]
fn a_redirected_stream_can_be_opened_again_by_name() {
    as_each_user(|scene| {
        let log = scene.outside.join("log");
        let script = "no 'cat /dev/stdin'; echo said >/dev/stdout";
        assert_eq!(scene.run_to(script, File::create(&log).unwrap()), Ending::Exited(0));
        assert_eq!(fs::read_to_string(log).unwrap(), "said\n");
    });
}

#[test]
fn no_set_user_id_file_is_left_behind() {
    as_each_user(|scene| scene.bash("touch tool; chmod 755 tool; no 'chmod u+s tool'"));
}

#[test]
fn a_project_can_be_worked_on_whoever_owns_it() {
    let mut scene = Scene::new();
    scene.host("echo key >.env; echo kept >policy; touch file; chmod 700 .");
    if rustix::process::geteuid().is_root() {
        scene.host(&format!("chown -R {NOBODY} ."));
    }
    scene.spec.hidden = scene.paths(&[".env"]);
    scene.spec.read_only = scene.paths(&["policy"]);
    scene.bash("echo x >file; touch new; no 'cat .env'; no 'echo x >policy'; no 'ls /proc/1/'");
}
