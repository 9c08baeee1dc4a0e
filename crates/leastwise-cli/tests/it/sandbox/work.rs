//! Real tools do real work inside.

use std::process::Command;

use super::{Session, as_each_user};

const POLICY: &str =
    "allow.files = ['.']\ndeny.files = ['**/.env*']\nsandbox.read = ['@rust', '@node', '@python']";

fn printed(script: &str) -> String {
    let output = Command::new("bash").args(["-ec", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Root's installations may be closed to others, so an ordinary user gets a copy of their own.
fn install(session: &Session, from: &str, to: &str) {
    session.host(&format!(
        "mkdir -p '{to}'; cp -al {from} '{to}' || cp -a --remove-destination {from} '{to}'"
    ));
}

/// Says where the user's tools are, since the test's home is an empty one.
fn locate(session: &mut Session, variable: &'static str, usual: &str) {
    session.env.push((variable, printed(&format!(r#"echo "${{{variable}:-$HOME/{usual}}}""#))));
}

#[test]
fn cargo_test() {
    as_each_user(POLICY, |mut session| {
        if session.is_demoted {
            install(
                &session,
                &format!("'{}'/{{bin,lib}}", printed("rustc --print sysroot")),
                "../rust",
            );
            session.env.push(("PATH", format!("{}/rust/bin:/usr/bin:/bin", session.top.display())));
        } else {
            locate(&mut session, "RUSTUP_HOME", ".rustup");
            locate(&mut session, "CARGO_HOME", ".cargo");
            session
                .env
                .extend(std::env::var("RUSTUP_TOOLCHAIN").map(|name| ("RUSTUP_TOOLCHAIN", name)));
        }
        session.write(".env", "");
        session.write("Cargo.toml", "[package]\nname = 'sum'\nedition = '2021'");
        session.write(
            "src/lib.rs",
            "#[test] fn adds() { assert!(std::fs::read(\".env\").is_err()); }",
        );
        assert!(session.bash("cargo test").out.contains("test adds ... ok"));
    });
}

#[test]
#[ignore = "needs pytest"]
fn pytest() {
    as_each_user(POLICY, |mut session| {
        session.write(".env", "");
        session.write("test_a.py", "import os\ndef test_a(tmp_path):\n    (tmp_path / 'a').touch()\n    assert not os.path.isfile('.env')");
        locate(&mut session, "PYENV_ROOT", ".pyenv");
        let command = if session.is_demoted {
            let packages =
                printed(r"pytest -VV 2>&1 | sed -n 's|.*imported from \(.*\)/pytest/.*|\1|p'");
            let site = printed(&format!(
                "PATH=/usr/local/bin:/usr/bin HOME='{}/home' python3 -m site --user-site",
                session.top.display()
            ));
            install(&session, &format!("'{packages}'/."), &site);
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest"
        } else {
            "pytest"
        };
        assert!(session.bash(command).out.contains("1 passed"));
    });
}

#[test]
#[ignore = "needs npm"]
fn npm_test() {
    as_each_user(POLICY, |mut session| {
        if session.is_demoted {
            let top = printed(r#"dirname "$(dirname "$(realpath "$(command -v node)")")""#);
            if !top.starts_with("/usr") {
                install(&session, &format!("'{top}'/{{bin,lib}}"), "../node");
            }
            session.env.push((
                "PATH",
                format!("{}/node/bin:/usr/local/bin:/usr/bin:/bin", session.top.display()),
            ));
        }
        session
            .write("package.json", r#"{"scripts": {"test": "node --test --test-reporter=tap"}}"#);
        session.write(
            "a.test.js",
            "require('node:test')('serves itself', async () => {
                const server = require('node:http').createServer((_, answer) => answer.end('hi'));
                await new Promise(ready => server.listen(0, '127.0.0.1', ready));
                const answer = await fetch(`http://127.0.0.1:${server.address().port}`);
                require('node:assert').equal(await answer.text(), 'hi');
                server.close();
            });",
        );
        assert!(session.bash("npm test").out.contains("# pass 1"));
    });
}

#[test]
#[ignore = "needs git"]
fn git_commit() {
    as_each_user(POLICY, |session| {
        session.write(
            "../home/.gitconfig",
            "[user]\r\n\tname = Zoë\r\n\temail = z@x.example\r\n[http]\r\n\textraHeader = token",
        );
        session.write("../home/.config/git/ignore", "*.swp");
        session.host("echo .env >.gitignore; touch .env a.swp");
        assert_eq!(session.bash("git init -q -b main; git add -A; git commit -qm first").err, "");
        let ran = session.bash(
            r#"no 'git config http.extraHeader'; no 'git config core.pager x'
            is "$(git status --porcelain)" ''; git switch -qc topic; echo a >a; git stash -qu; git stash pop >/dev/null
            git add -A; git commit -qm second; git clean -fdq; git gc -q
            git log -1 --format=%an; git ls-files"#,
        );
        assert_eq!(ran.out, "Zoë\n.gitignore\na\nleastwise.toml\n");
        session.host(
            r#"is "$(LC_ALL=C ls -A | xargs)" '.env .git .gitignore a a.swp leastwise.toml'"#,
        );
    });
}

#[test]
#[ignore = "needs git"]
fn git_works_beside_placeholders_and_denied_files() {
    as_each_user(POLICY, |session| {
        session.write("../home/.gitconfig", "[user]\nname = z\nemail = z@x.example");
        let ran = session
            .bash("git init -q -b main; git remote add origin ../o; git config core.pager x");
        assert!(ran.err.contains("were kept"), "{}", ran.err);
        session.write(".env [1]", "");
        let ran = session.bash(
            r#"no 'git config core.pager'; is "$(git remote)" origin; git add -A; git commit -qm first
            git switch -qc ci; mkdir -p .github/workflows; echo a >.github/workflows/ci.yml
            git add -A; git commit -qm ci; git switch -q main; git merge -q ci; git ls-files"#,
        );
        assert_eq!(ran.out, ".github/workflows/ci.yml\nleastwise.toml\n");
        session.host(r#"is "$(ls -A .github)" workflows; test ! -e .claude"#);
    });
}
