//! What an operand, or an option's value, is to its program.

use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Text,
    /// Text that an interpreter runs, and so must be known.
    Code,
    /// A path if it plainly is one.
    Guess,
    /// Always undetermined.
    Refused,

    Read,
    /// A path whose children are never opened.
    Name,
    /// A path that is not even listed.
    Details,
    Write,
    Edit,
    Remove,
    Mkdir,
    /// A folder that is filled with files whose names are not known.
    Unpack,
    /// The start of the names of files that are written.
    Prefix,
    /// Added to an edited file's name to name its backup.
    Suffix,
    Chdir,
    Url,
    /// Text, or `@file`.
    Data,

    /// With the operands after it, a command that needs its own rule.
    Command,
    /// With the operands after it, a command that this program's rule covers.
    Launch,
    /// Shell text.
    Script,
    /// `NAME=value` for the command.
    Assign,
    Unset,

    Sed,
    SedFile,
    Awk,
    AwkFile,
    /// A file, or `name=value`.
    AwkInput,
    Jq,
    JqFile,

    Include,
    Exclude,
    ExcludeFolder,
    Skip,
    Glob,
    Iglob,
    Type,
    Depth,

    /// A revision or a pathspec, whose files are read.
    GitRead,
    GitName,
    GitWrite,
    GitRemove,
    /// A remote's name, a URL or a folder.
    GitRemote,
    GitSetting,
}
