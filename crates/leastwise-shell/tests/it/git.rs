//! What depends on the state of a repository.

use crate::scratch::Scratch;

const REPOSITORY: [&str; 4] =
    [".git/HEAD: ref: refs/heads/topic\n", ".git/objects/x", ".git/refs/x", "sub/a.txt"];

fn pushes(settings: &str, command: &str) -> String {
    let settings = format!(".git/config: {settings}");
    let scratch = Scratch::with(&[&REPOSITORY[..], &[&settings]].concat());
    let effects =
        scratch.effects(command).into_iter().map(|effect| effect.action.summary(&scratch.work));
    effects
        .filter(|effect| effect.starts_with("push") || effect == "?")
        .collect::<Vec<_>>()
        .join("; ")
}

#[test]
fn an_unnamed_push_goes_to_the_current_branch() {
    for command in [
        "git push",
        "git -C sub push origin HEAD",
        "git add sub && git commit -m x && git push",
        "git push -u origin \"$(git branch --show-current)\"",
        "git push origin $(git rev-parse --abbrev-ref HEAD)",
        "cd \"$(git rev-parse --show-toplevel)\" && git push",
    ] {
        assert_eq!(pushes("", command), "push topic", "{command}");
    }
}

#[test]
fn the_branch_is_unknown_once_it_could_have_changed() {
    assert_eq!(pushes("", "git checkout release && git push"), "push *");
    assert_eq!(pushes("", "git branch -M release && git push origin HEAD"), "push *");
    assert_eq!(pushes("", "echo 'ref: refs/heads/release' > .git/HEAD; git push"), "push *");
    assert_eq!(pushes("", "while true; do git push; git switch release; done"), "push topic; ?");
}

#[test]
fn settings_can_send_a_push_elsewhere() {
    for settings in
        ["[push]\n\tdefault = upstream\n", "[remote \"origin\"]\n\tpush = topic:release\n"]
    {
        assert_eq!(pushes(settings, "git push origin topic"), "push topic; push *");
        assert_eq!(pushes(settings, "git push origin topic:topic"), "push topic");
    }
    assert_eq!(
        pushes("[push]\n\tdefault = simple\n\tautoSetupRemote = true\n", "git push"),
        "push topic"
    );
}
