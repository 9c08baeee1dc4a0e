//! The kernel holds a script to the same rules as a tool call.

use super::{Session, as_each_user};

#[test]
fn denied_and_asked_files_inside_an_allowed_folder() {
    let policy = r#"allow.files = ['.']
        ask = { read = ['private'], write = ['Cargo.lock'] }
        deny.files = [{ pattern = '**/.env*', except = ['**/.env.example'] }, { pattern = 'vault', except = ['vault/open'] }]
        deny.write = ['**/*.pem', '.github/workflows']"#;
    as_each_user(policy, |session| {
        session.host(
            "mkdir -p a/b private vault/open .env.d/deep; touch Cargo.lock a/key.pem
            echo x | tee ../outside .env a/b/.env.local .env.example private/a vault/{a,open/a} .env.d/deep/a",
        );
        session.bash(
            r#"for file in ../outside .env a/b/.env.local private/a vault/a .env.d/deep/a; do no "cat $file"; done
            for file in ../outside Cargo.lock a/key.pem vault/new; do no "echo x >$file"; done
            no 'mkdir -p .github/workflows/a'; no 'mv vault v'; no 'mv a z'; no 'mv private p'
            cat .env.example vault/open/a Cargo.lock a/key.pem; touch a/b/new vault/open/new .env.example"#,
        );
    });
}

#[test]
fn the_gates_own_files_and_agent_settings_are_protected() {
    let policy =
        "allow.files = ['..']\nrecords.ticket = { file = 'tickets.json', tenant = 'tenant' }";
    as_each_user(policy, |session| {
        session.host("mkdir -p .git/hooks sub/.claude; echo {} | tee tickets.json .git/config sub/.claude/settings.json");
        session.bash(
            r#"no 'ls ../state'; no 'cat ../state/audit.log'; no 'mv ../state ../s'; no 'cat tickets.json'
            for file in leastwise.toml .git/config .git/hooks/pre-commit sub/.claude/settings.json .mcp.json \
                .claude/settings.json .vscode/mcp.json ~/.claude.json ~/.config/leastwise/leastwise.toml; do
                no "mkdir -p $(dirname $file) && echo x >$file"
            done
            no 'mv .git g'; no 'mv ../work ../w'; touch .git/index sub/.claude/notes"#,
        );
        session.host(
            r#"is "$(ls -A . ../home | xargs)" '.: .git leastwise.toml sub tickets.json ../home:'"#,
        );
    });
}

#[test]
fn a_submodules_git_file_is_kept_but_settings_in_installed_packages_are_not() {
    as_each_user("allow.files = ['.']", |session| {
        session.host(
            "mkdir -p lib/sub node_modules/p/.claude
            echo 'gitdir: x' | tee lib/sub/.git node_modules/p/{.git,.claude/settings.local.json}",
        );
        session.bash(
            "cat lib/sub/.git; no 'echo x >lib/sub/.git'; no 'rm lib/sub/.git'; no 'mv lib/sub s'
            touch lib/sub/a; mv node_modules/p node_modules/.old; rm -r node_modules",
        );
    });
}

#[test]
fn git_settings_that_can_have_no_placeholder_are_set_aside() {
    as_each_user("allow.files = ['.']", |session| {
        let ran = session.bash(r"mkdir -p .git/hooks; touch .git/hooks/pre-commit; printf '[core]\npager = x' >.git/config");
        assert!(ran.err.contains("config.refused-1"), "{}", ran.err);
        session.bash("echo .. >.git/commondir");
        session.host(
            r#"is "$(ls .git | xargs)" 'commondir.refused-1 config.refused-1 hooks.refused-1'"#,
        );
        assert_eq!(session.events("sandbox").len(), 3);
    });
}

#[test]
fn the_principal_and_the_profile_narrow_the_sandbox() {
    let policy = "allow.files = ['data/{tenant}', 'shared']
        profiles.all.tools = ['*']
        profiles.look = { tools = ['*'], allow.write = [], deny.read = ['shared/b'] }";
    as_each_user(policy, |mut session| {
        session.host("mkdir -p data/{acme,globex} shared; touch data/{acme,globex}/a shared/{a,b}");
        session.flags = vec!["--tenant", "acme", "--profile", "all"];
        session.bash(
            "touch data/acme/b; cat shared/b; no 'cat data/globex/a'; no 'cat leastwise.toml'",
        );
        session.flags = vec!["--tenant", "..", "--profile", "look"];
        session.bash("cat shared/a; no 'touch shared/c'; no 'cat shared/b'; no 'cat data/*/a'");
    });
}

#[test]
fn globs_grant_the_files_that_match() {
    let policy = "allow.read = ['**/*.md', { pattern = 'src', except = ['**/*.key'] }]\nallow.write = ['src/*.rs']";
    as_each_user(policy, |session| {
        session.host("mkdir docs src; touch docs/{a.md,b.txt} src/{a.rs,b.txt,c.key}");
        session.bash("cat docs/a.md src/b.txt; echo >src/a.rs; no 'cat docs/b.txt'; no 'cat src/c.key'; no 'echo >src/b.txt'");
    });
}

#[test]
fn writing_does_not_grant_reading_but_the_sandbox_table_does() {
    as_each_user(
        "allow.write = ['out']\nsandbox = { read = ['../data'], write = ['../cache'] }",
        |session| {
            session.host("mkdir out ../data ../cache; echo x | tee out/old ../data/a ../cache/a");
            session.bash("touch out/new ../cache/b; cat ../data/a ../cache/a; no 'cat out/old'; no 'touch ../data/b'");
            session.host("test -e out/new -a -e ../cache/b");
        },
    );
}

#[test]
fn a_grant_is_reached_by_its_link_and_a_link_grants_nothing() {
    as_each_user("allow.read = ['.', '../short']\ndeny.read = ['**/.env']", |session| {
        session.host("mkdir ../long; ln -s long ../short; touch ../long/{a,.env} ../outside; ln -s ../outside l");
        session.bash("cat ../short/a ../long/a; no 'cat ../short/.env'; no 'cat l'");
    });
}

#[test]
fn a_denial_of_everything_else_leaves_the_system_usable() {
    let policy =
        "allow.files = ['.']\ndeny.files = [{ pattern = '/', except = ['.'] }, '/etc/passwd']";
    as_each_user(policy, |session| {
        drop(session.bash("touch a; cat /etc/group; no 'cat /etc/passwd'"))
    });
}

#[test]
fn a_group_shows_its_toolchain_but_no_token_and_no_planted_link() {
    let mut session = Session::new("allow.files = ['.']\nsandbox.read = ['@rust', '@node']");
    session.host(
        "mkdir -p ../home/.cargo/{bin,registry} ../secret/{bin,lib} bin ../tools
        touch ../home/.cargo/{credentials.toml,config.toml} ../home/.npmrc ../secret/{bin/node,lib/key}
        ln -s ../../secret/bin/node bin/node; cp /bin/echo ../tools/own-tool; touch ../tools/other",
    );
    let top = session.top.display();
    session.env.push(("PATH", format!("{top}/work/bin:{top}/tools:/usr/bin:/bin")));
    session.bash(
        "cat ~/.cargo/config.toml; no 'cat ~/.cargo/credentials.toml'; no 'cat ~/.npmrc'
        no 'touch ~/.cargo/registry/a'; no 'touch ~/.cargo/bin/a'; no 'cat ../secret/lib/key'",
    );
    assert_eq!(session.exec(&["own-tool", "hi"]).out, "hi\n");

    session.write("leastwise.toml", "sandbox.write = ['@rust']");
    session.bash(
        "touch ~/.cargo/registry/a; no 'touch ~/.cargo/bin/a'; no 'echo >~/.cargo/config.toml'",
    );
    session.host("test -e ../home/.cargo/registry/a; test ! -e ../home/.cargo/git");
}
