//! Which commands send data to a URL, and do not just read it.

use leastwise_shell::Invocation;

/// Options with which `curl` and `wget` send more than a URL.
const UPLOADS: [&str; 16] = [
    "--data",
    "--data-ascii",
    "--data-binary",
    "--data-raw",
    "--data-urlencode",
    "--json",
    "--form",
    "--form-string",
    "--upload-file",
    "--url-query",
    "--request",
    "--post-data",
    "--post-file",
    "--body-data",
    "--body-file",
    "--method",
];

pub(super) fn uploads(run: &Invocation) -> bool {
    match run.program() {
        "curl" | "wget" => UPLOADS.iter().any(|option| run.has_option(option)),
        "git" => run.arguments().iter().flatten().any(|word| word == "push"),
        program => matches!(program, "rsync" | "scp" | "sftp" | "ssh"),
    }
}
