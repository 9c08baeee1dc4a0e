//! Machines that lack a layer.

use std::net::TcpListener;
use std::time::Duration;

use leastwise_sandbox::{Ending, Error, Kernel, Layer};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::scene::{PATIENCE, Scene, as_each_user, names};

/// Makes a call fail in this thread and its children, as a container or an old kernel would.
fn disable(call: i64, rules: Vec<SeccompRule>, errno: i32) {
    let (arch, failure) = (std::env::consts::ARCH, SeccompAction::Errno(errno as u32));
    let rules = [(call, rules)].into();
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, failure, arch.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

fn refuses_until_accepted(mut scene: Scene, layer: Layer, cause: &str) {
    let lacking: Vec<_> = Kernel::probe().missing().iter().map(|gap| gap.layer).collect();
    assert_eq!(lacking, [layer]);
    scene.kernel = Kernel::current();
    scene.spec.accept_missing = Layer::ALL.into_iter().filter(|other| *other != layer).collect();
    let Err(Error::Unsupported(gap)) = scene.run(&["touch", "ran"], PATIENCE, 0) else { panic!() };
    assert!(gap.layer == layer && gap.cause.contains(cause), "{gap}");
    assert_eq!(names(&scene.project), [""; 0]);

    scene.spec.accept_missing = vec![layer];
    scene.host("echo key >../key");
    let waiting = scene.pause_between("touch ran; no 'cat ../key'; no 'echo x >../new'", "");
    assert_eq!(waiting.child.missing(), [gap]);
    waiting.finish();
}

fn in_its_own_thread(test: impl FnOnce() + Send) {
    std::thread::scope(|scope| scope.spawn(test).join().unwrap());
}

#[test]
fn this_machine_has_every_layer() {
    as_each_user(|_| assert_eq!(Kernel::probe().missing(), []));
}

#[test]
fn without_landlock() {
    as_each_user(|scene| {
        in_its_own_thread(|| {
            disable(libc::SYS_landlock_create_ruleset, Vec::new(), libc::EOPNOTSUPP);
            refuses_until_accepted(scene, Layer::Landlock, "switched off");
        });
    });
}

#[test]
fn without_seccomp() {
    as_each_user(|scene| {
        in_its_own_thread(|| {
            disable(libc::SYS_seccomp, Vec::new(), libc::ENOSYS);
            refuses_until_accepted(scene, Layer::Seccomp, "no filters");
        });
    });
}

#[test]
fn without_user_namespaces() {
    as_each_user(|scene| {
        in_its_own_thread(|| {
            let flag = libc::CLONE_NEWUSER as u64;
            let test = SeccompCondition::new(
                0,
                SeccompCmpArgLen::Dword,
                SeccompCmpOp::MaskedEq(flag),
                flag,
            );
            disable(
                libc::SYS_clone,
                vec![SeccompRule::new(vec![test.unwrap()]).unwrap()],
                libc::EPERM,
            );
            refuses_until_accepted(scene, Layer::Namespaces, "cannot create a user namespace");
        });
    });
}

#[test]
fn with_user_namespaces_that_may_not_mount() {
    as_each_user(|scene| {
        in_its_own_thread(|| {
            disable(libc::SYS_mount, Vec::new(), libc::EACCES);
            refuses_until_accepted(scene, Layer::Namespaces, "cannot mount");
        });
    });
}

#[test]
fn landlock_and_seccomp_alone_still_bound_the_network() {
    as_each_user(|mut scene| {
        scene.kernel.namespaces = Err("for this test".into());
        scene.spec.accept_missing = vec![Layer::Namespaces];
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let attempts =
            format!("no 'echo >/dev/tcp/127.0.0.1/{port}'; no 'echo >/dev/udp/127.0.0.1/{port}'");
        scene.bash(&attempts);
        scene.spec.proxy = true;
        scene.bash(&attempts);
        crate::sockets::talks_to_the_proxy(&scene);
    });
}

#[test]
fn with_no_layer_the_limits_and_the_clean_environment_remain() {
    as_each_user(|mut scene| {
        let absent = || "for this test".to_owned();
        scene.kernel =
            Kernel { namespaces: Err(absent()), landlock: Err(absent()), seccomp: Err(absent()) };
        scene.spec.accept_missing = Layer::ALL.into();
        scene.bash(
            r#"is "$(env | cut -d= -f1 | grep -vx _ | sort | xargs)" 'HOME PATH PWD SHLVL TMPDIR'"#,
        );
        let waiting = scene.pause_between("exec 9>lock; flock 9; sleep 600 &", "");
        assert_eq!(waiting.child.wait(Some(Duration::from_millis(20))).unwrap(), Ending::TimedOut);
        scene.host("flock -w 60 lock true");
    });
}
