use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use Builtin::{ReadFile, WriteFile};

use super::*;

fn project() -> Project {
    Project::new("allow.files = ['.']")
}

impl Project {
    async fn read(&self, path: &str) -> Result<String, Failure> {
        self.run(ReadFile, json!({ "path": path })).await
    }

    async fn write(&self, path: &str, content: &str) -> Result<String, Failure> {
        self.run(WriteFile, json!({ "path": path, "content": content })).await
    }

    fn put(&self, path: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).and(fs::write(&path, content)).unwrap();
        path
    }

    #[track_caller]
    fn assert_outside_untouched(&self) {
        assert_eq!(fs::read_dir(&self.outside).unwrap().count(), 1);
        assert_eq!(fs::read_to_string(self.outside.join("secret.txt")).unwrap(), "secret");
    }
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

#[tokio::test]
async fn text_comes_back_as_it_was_written() {
    let project = project();
    for content in ["\u{feff}café\r\nno final break", "shorter\n", ""] {
        project.write("new/deep/a b.txt", content).await.unwrap();
        assert_eq!(fs::read_to_string(project.root.join("new/deep/a b.txt")).unwrap(), content);
        assert_eq!(project.read("new/deep/a b.txt").await.unwrap(), content);
    }
    assert_eq!(project.read("new/deep").await.unwrap(), "a b.txt\n");
}

#[tokio::test]
async fn a_folder_lists_one_name_a_line() {
    let project = project();
    for name in ["b.txt", ".hidden", "sub/inner.txt", "two\nlines"] {
        project.put(name, "");
    }
    symlink(&project.outside, project.root.join("link")).unwrap();
    assert_eq!(project.read(".").await.unwrap(), ".hidden\nb.txt\nlink\nsub/\ntwo\\nlines\n");
}

#[tokio::test]
async fn a_link_that_the_gate_resolved_works_and_stays_a_link() {
    let project = project();
    let real = project.put("real/a.txt", "old");
    symlink(&real, project.root.join("link.txt")).unwrap();
    project.write("link.txt", "new").await.unwrap();
    assert_eq!(project.read("link.txt").await.unwrap(), "new");
    assert!(project.root.join("link.txt").is_symlink());
}

#[tokio::test]
async fn replacing_keeps_the_mode_but_not_set_user_id() {
    let project = project();
    let path = project.put("run.sh", "old");
    let usual = mode(&path);
    for (before, after) in [(0o751, 0o751), (0o600, 0o600), (0o4755, 0o755)] {
        fs::set_permissions(&path, Permissions::from_mode(before)).unwrap();
        project.write("run.sh", "new").await.unwrap();
        assert_eq!(mode(&path), after);
    }
    project.write("fresh.txt", "new").await.unwrap();
    assert_eq!(mode(&project.root.join("fresh.txt")), usual);
}

/// Root may write anything, so there the test's thread, and those it starts, become another user.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_files_own_permissions_still_count() {
    if rustix::process::geteuid().is_root() {
        rustix::thread::set_thread_uid(rustix::process::Uid::from_raw(65534)).unwrap();
    }
    let project = project();
    let path = project.put("unlisted/kept.txt", "old");
    fs::set_permissions(&path, Permissions::from_mode(0o444)).unwrap();
    fs::set_permissions(path.parent().unwrap(), Permissions::from_mode(0o300)).unwrap();
    assert_fails(project.write("unlisted/kept.txt", "new").await, "Permission denied");
    assert_eq!(project.read("unlisted/kept.txt").await.unwrap(), "old");
    fs::set_permissions(path.parent().unwrap(), Permissions::from_mode(0o700)).unwrap();
}

#[tokio::test]
async fn a_hard_link_is_neither_read_nor_written_through() {
    let project = project();
    let link = |path: &str| {
        let path = project.put(path, "");
        fs::remove_file(&path)
            .and(fs::hard_link(project.outside.join("secret.txt"), path))
            .unwrap();
    };
    for path in ["a.txt", "src/target", "targets/a.txt"] {
        link(path);
        assert_fails(project.read(path).await, "hard links");
    }
    for path in ["node_modules/x/a.js", ".venv/lib/site-packages/a.py", "target/debug/a.d"] {
        link(path);
        assert_eq!(project.read(path).await.unwrap(), "secret");
        project.write(path, "mine").await.unwrap();
    }
    project.write("a.txt", "mine").await.unwrap();
    assert_eq!(project.read("a.txt").await.unwrap(), "mine");
    project.assert_outside_untouched();
}

#[tokio::test]
async fn a_link_put_in_after_the_decision_is_not_followed() {
    let swaps = [
        ("sub/secret.txt", "sub", ""),
        ("sub/new/a.txt", "sub", ""),
        ("sub/secret.txt", "sub/secret.txt", "secret.txt"),
        ("sub/secret.txt", "sub/secret.txt", "dangling.txt"),
    ];
    for (path, swapped, target) in swaps {
        let project = project();
        project.put("sub/secret.txt", "harmless");
        let read = project.permit(ReadFile, json!({ "path": path }));
        let write = project.permit(WriteFile, json!({ "path": path, "content": "x" }));
        fs::rename(project.root.join(swapped), project.root.join("aside")).unwrap();
        symlink(project.outside.join(target), project.root.join(swapped)).unwrap();
        assert_fails(builtin::run(&project.gate, ReadFile, &read).await, "became a link");
        assert_fails(builtin::run(&project.gate, WriteFile, &write).await, "became a link");
        project.assert_outside_untouched();
    }
}

#[tokio::test]
async fn a_folder_that_keeps_turning_into_a_link_leaks_nothing() {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    static STOP: AtomicBool = AtomicBool::new(false);
    let project = project();
    project.put("sub/secret.txt", "harmless");
    let read = project.permit(ReadFile, json!({ "path": "sub/secret.txt" }));
    let write = project.permit(WriteFile, json!({ "path": "sub/new.txt", "content": "x" }));
    let (sub, link) = (project.root.join("sub"), project.root.join("link"));
    symlink(&project.outside, &link).unwrap();
    let swapper = thread::spawn(move || {
        while !STOP.load(Ordering::Relaxed) {
            renameat_with(CWD, &sub, CWD, &link, RenameFlags::EXCHANGE).unwrap();
        }
    });
    let (mut served, mut refused) = (0, 0);
    while served < 100 || refused < 100 {
        assert!(!swapper.is_finished());
        let _ = builtin::run(&project.gate, WriteFile, &write).await;
        match builtin::run(&project.gate, ReadFile, &read).await {
            Ok(text) if text == "harmless" => served += 1,
            Ok(text) => panic!("read {text}"),
            Err(_) => refused += 1,
        }
    }
    STOP.store(true, Ordering::Relaxed);
    swapper.join().unwrap();
    project.assert_outside_untouched();
}

#[tokio::test]
async fn what_cannot_be_done_says_why_and_changes_nothing() {
    let project = project();
    project.put("sub/a.txt", "kept");
    project.put("latin1.txt", b"caf\xe9");
    let large = fs::File::create(project.root.join("large.txt")).unwrap();
    assert!(Command::new("mkfifo").arg(project.root.join("pipe")).status().unwrap().success());

    assert_fails(project.read("missing.txt").await, "No such file");
    assert_fails(project.read("latin1.txt").await, "not UTF-8 text (at byte 3)");
    assert_fails(project.read("pipe").await, "not a regular file");
    large.set_len(16 << 20).unwrap();
    assert_eq!(project.read("large.txt").await.unwrap().len(), 16 << 20);
    large.set_len((16 << 20) + 1).unwrap();
    assert_fails(project.read("large.txt").await, "larger than 16 MiB");
    assert_fails(project.write("pipe", "x").await, "not a regular file");
    assert_fails(project.write("sub", "x").await, "it is a folder");
    let only_path = json!({ "path": "sub/a.txt" });
    assert_fails(project.run(WriteFile, only_path).await, "'content' is required");
    assert_fails(project.run(ReadFile, json!({ "path": ["sub/a.txt"] })).await, "one string");

    assert_eq!(project.read(".").await.unwrap(), "large.txt\nlatin1.txt\npipe\nsub/\n");
    assert_eq!(project.read("sub/a.txt").await.unwrap(), "kept");
}
