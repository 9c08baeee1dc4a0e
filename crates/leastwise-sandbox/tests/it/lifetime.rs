use std::time::Duration;

use leastwise_sandbox::Ending;

use crate::scene::{PATIENCE, as_each_user};

/// Leaves a process of another session that holds a lock for as long as it lives.
const DAEMON: &str = "exec 9>lock; flock 9; (trap '' TERM HUP; setsid sleep 600 &);";

#[test]
fn the_exit_status_comes_back() {
    as_each_user(|scene| {
        let ending = |script| scene.run(&["bash", "-c", script], PATIENCE, 0).unwrap().ending;
        assert_eq!(ending("exit 7"), Ending::Exited(7));
        assert_eq!(ending("kill -TERM $$"), Ending::Signalled(15));
    });
}

#[test]
fn no_process_outlives_the_program() {
    as_each_user(|scene| {
        scene.bash(DAEMON);
        scene.host("flock -n lock true");
    });
}

#[test]
fn the_time_limit_ends_the_whole_tree_and_keeps_the_output() {
    as_each_user(|scene| {
        let waiting = scene.pause_between(DAEMON, "");
        scene.host("no 'flock -n lock true'");
        assert_eq!(waiting.child.wait(Some(Duration::from_millis(20))).unwrap(), Ending::TimedOut);
        scene.host("flock -n lock true");

        let waiting = scene.pause_between("", "echo said; touch done; sleep 600");
        drop(waiting.input);
        crate::scene::eventually("it prints", || scene.project.join("done").exists());
        let output = waiting.child.collect(waiting.output, Duration::ZERO, 100).unwrap();
        assert_eq!((output.ending, &*output.head), (Ending::TimedOut, &b"said\n"[..]));
    });
}

#[test]
fn long_output_keeps_its_start_and_end() {
    as_each_user(|scene| {
        let output = scene.run(&["seq", "100000"], PATIENCE, 14).unwrap();
        assert_eq!(output.ending, Ending::Exited(0));
        assert_eq!((&*output.head, &*output.tail), (&b"1\n2\n3\n4"[..], &b"100000\n"[..]));
        assert_eq!(output.omitted, 588_895 - 14);
        assert_eq!(scene.run(&["yes"], PATIENCE, 14).unwrap().ending, Ending::Flooded);
    });
}

#[test]
fn a_handle_signals_and_kills() {
    as_each_user(|scene| {
        let waiting = scene.pause_between("trap 'exit 9' INT", "while :; do sleep 0.01; done");
        waiting.child.handle().signal(2);
        drop(waiting.input);
        assert_eq!(waiting.child.wait(Some(PATIENCE)).unwrap(), Ending::Exited(9));

        let waiting = scene.pause_between(DAEMON, "");
        waiting.child.handle().kill();
        assert_eq!(waiting.child.wait(Some(PATIENCE)).unwrap(), Ending::Signalled(9));
        scene.host("flock -n lock true");
    });
}
