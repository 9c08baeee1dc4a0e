//! Reads a program's words as its description says, with code for those that have a language.

mod awk;
mod filter;
mod find;
mod git;
mod listing;
mod opaque;
mod output;
mod packages;
mod patching;
mod push;
mod roles;
mod search;
mod sed;
mod small;
mod tar;
mod temporary;
mod transfer;
mod web;
mod wrappers;

pub use output::{printed, prints_number};
pub use search::Search;
pub use wrappers::is_looked_through;

use crate::Invocation;
use crate::argument::Argument;
use crate::eval::{Call, Evaluator, Stream};
use crate::programs::{Parsed, Reader};

/// Notes the call's effects, and gives what it prints.
pub fn read(evaluator: &mut Evaluator, call: &Call) -> Stream {
    let reader = call.parsed.description.reader;
    if reader != Some(Reader::Find) {
        evaluator.options(call);
    }
    if call.parsed.description.opaque {
        evaluator.package_sources(call);
    }
    match reader {
        None => return evaluator.operands(call),
        Some(Reader::Env) => return evaluator.env(call),
        Some(Reader::Find) => return evaluator.find(call),
        Some(Reader::Xargs) => return evaluator.xargs(call),
        Some(Reader::Shell) => evaluator.shell(call),
        Some(Reader::Compress) => evaluator.compress(call),
        // `install -d` copies nothing.
        Some(Reader::Copy) if call.mode.rest.is_some() => return evaluator.operands(call),
        Some(Reader::Copy | Reader::Move | Reader::Link | Reader::Rsync) => {
            evaluator.transfer(call)
        }
        Some(Reader::Curl) => evaluator.curl(call),
        Some(Reader::Dd) => evaluator.dd(call),
        Some(Reader::GitClone) => evaluator.git_clone(call),
        Some(Reader::GitConfig) => evaluator.git_config(call),
        Some(Reader::GitPush) => evaluator.git_push(call),
        Some(Reader::Mktemp) => return evaluator.mktemp(call),
        Some(Reader::Patch) => evaluator.patch(call),
        Some(Reader::Tar) => evaluator.tar(call),
        Some(Reader::Wget) => evaluator.wget(call),
    }
    Stream::Unknown
}

/// The same words in the usual spelling, for a program that also takes an older one.
pub fn respell(reader: Reader, words: &[Argument]) -> Option<Vec<Argument>> {
    (reader == Reader::Tar).then(|| tar::with_dashes(words))?
}

/// Adds the options that operands amount to.
pub fn infer_options(parsed: &Parsed, invocation: &mut Invocation) {
    if parsed.description.reader == Some(Reader::GitPush) {
        push::infer_options(parsed, invocation);
    }
}
