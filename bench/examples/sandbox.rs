//! What the sandbox adds to running `true`, beside bubblewrap, in a small tree and a large one.
//!
//! With the path of a `leastwise` binary as its argument, it times the whole `exec` command too.

#[path = "../../crates/leastwise-gateway/src/sandbox/launch.rs"]
mod launch;
#[path = "../../crates/leastwise-gateway/src/sandbox/unguarded.rs"]
mod unguarded;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use leastwise_bench::percentile;
use leastwise_core::policy::Places;
use leastwise_core::{Call, Policy, RealDisk, plan_start, sandbox};
use leastwise_sandbox::Ending;

const PROGRAM: &str = "/bin/true";
const POLICY: &str = "allow.files = ['.']\ndeny.files = ['**/.env*']";
const READ_ONLY_POLICY: &str = "allow.read = ['.']\ndeny.files = ['**/.env*']";
const FILES_PER_FOLDER: usize = 20;

type Contender<'a> = (&'a str, &'a dyn Fn() -> Result<()>);

fn main() -> Result<()> {
    let binary = std::env::args_os().nth(1).map(fs::canonicalize).transpose()?;
    for (files, rounds) in [(100, 300), (100_000, 20)] {
        let scratch = tempfile::tempdir()?;
        let places = project(&scratch.path().canonicalize()?, files)?;
        let load = |text| {
            Policy::load(text, places.clone(), &RealDisk)
                .map_err(|faults| anyhow!(faults.render(false)))
        };
        let (writable, read_only) = (load(POLICY)?, load(READ_ONLY_POLICY)?);
        let exec = || {
            let mut command = Command::new(binary.as_ref().context("no binary")?);
            command.arg("--state").arg(&places.state).args(["exec", "--", PROGRAM]);
            succeeds(command.current_dir(&places.root))
        };
        let contenders: [Contender; 5] = [
            ("no sandbox", &|| succeeds(&mut Command::new(PROGRAM))),
            ("sandbox, tree read-only", &|| sandboxed(&read_only)),
            ("sandbox, tree writable", &|| sandboxed(&writable)),
            ("bubblewrap", &|| succeeds(&mut bubblewrap(&places.root))),
            ("leastwise exec", &exec),
        ];
        println!("\n{files} files: median ms from start to exit, and what that adds");
        race(&contenders[..if binary.is_some() { 5 } else { 4 }], rounds)?;
    }
    Ok(())
}

/// Takes turns, so that a noisy moment falls on all alike.
fn race(contenders: &[Contender], rounds: usize) -> Result<()> {
    let mut samples = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for ((name, run), samples) in contenders.iter().zip(&mut samples) {
            let start = Instant::now();
            run().context(name.to_string())?;
            samples.push(start.elapsed().as_secs_f64() * 1e3);
            // The kernel takes namespaces down in the background, at the next one's expense.
            std::thread::sleep(Duration::from_millis(3));
        }
    }
    let plain = percentile(&mut samples[0], 50);
    for ((name, _), samples) in contenders.iter().zip(&mut samples) {
        let median = percentile(samples, 50);
        println!("{name:<26}{median:8.2}{:+8.2}", median - plain);
    }
    Ok(())
}

fn project(top: &Path, files: usize) -> Result<Places> {
    let root = top.join("project");
    for number in 0..files {
        let folder = number / FILES_PER_FOLDER;
        let folder = root.join(format!("package-{}/module-{folder}", folder / 50));
        fs::create_dir_all(&folder)?;
        File::create(folder.join(format!("file-{number}.js")))?;
    }
    fs::create_dir_all(root.join(".git/hooks"))?;
    for name in [".env", ".git/config"] {
        File::create(root.join(name))?;
    }
    let policy = root.join("leastwise.toml");
    fs::write(&policy, POLICY)?;
    Ok(Places {
        policy,
        root,
        state: top.join("state"),
        home: Some(top.join("home")),
        binary: None,
    })
}

/// All that a running gate does for a start: search the tree, build the sandbox, and take it down.
fn sandboxed(policy: &Policy) -> Result<()> {
    let call = Call::default();
    let footprint = plan_start(policy, &call, &[PROGRAM.into()], &RealDisk).footprint();
    let bounds = sandbox::bounds(policy, &call, &footprint, &Default::default(), &RealDisk);
    let bounds = bounds.map_err(anyhow::Error::msg)?;
    ensure!(bounds.hidden.iter().any(|path| path.ends_with(".env")), "the denied file was missed");
    let null = || File::open("/dev/null").map(Into::into);
    let (child, unguarded) =
        launch::launch(bounds, vec![PROGRAM.into()], &[], [null()?, null()?, null()?])?;
    let ending = child.wait(None)?;
    ensure!(unguarded.set_aside(false).is_empty(), "something was set aside");
    ensure!(ending == Ending::Exited(0), "it ended with {ending:?}");
    Ok(())
}

/// The same namespaces and masks. It is told what to hide, and has no placeholders or filter.
fn bubblewrap(root: &Path) -> Command {
    let mut command = Command::new("bwrap");
    command.args(["--unshare-all", "--die-with-parent", "--new-session", "--clearenv"]);
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    for folder in ["/usr", "/bin", "/lib", "/lib64", "/etc"] {
        command.args(["--ro-bind-try", folder, folder]);
    }
    command.arg("--bind").args([root, root]);
    command.arg("--ro-bind").args([PathBuf::from("/dev/null"), root.join(".env")]);
    for name in ["leastwise.toml", ".git/config", ".git/hooks"] {
        command.arg("--ro-bind").args([root.join(name), root.join(name)]);
    }
    command.arg(PROGRAM);
    command
}

fn succeeds(command: &mut Command) -> Result<()> {
    let status = command.status()?;
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}
